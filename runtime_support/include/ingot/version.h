// Ingot's version, and the namespace that carries it.
#ifndef INGOT_VERSION_H
#define INGOT_VERSION_H

// The only place that states the version: CMakeLists.txt reads these three lines.
#define INGOT_VERSION_MAJOR 0
#define INGOT_VERSION_MINOR 1
#define INGOT_VERSION_PATCH 0

#define INGOT_PASTE_VERSION(major, minor, patch) v##major##_##minor##_##patch
#define INGOT_NAME_VERSION(major, minor, patch) INGOT_PASTE_VERSION(major, minor, patch)

/// All support code is in namespace ingot::INGOT_ABI, such as ingot::v1_2_3, so that models from
/// several versions link into one program.
#define INGOT_ABI INGOT_NAME_VERSION(INGOT_VERSION_MAJOR, INGOT_VERSION_MINOR, INGOT_VERSION_PATCH)

// Not an inline namespace, which C++17 cannot reopen as `namespace ingot::INGOT_ABI`.
namespace ingot {
namespace INGOT_ABI {}
using namespace INGOT_ABI;
}  // namespace ingot

#endif
