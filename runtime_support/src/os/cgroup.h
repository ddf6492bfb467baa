// The CPU quota that Linux gives this process, under version 2 or 1 of control groups.
#ifndef INGOT_SRC_CGROUP_H
#define INGOT_SRC_CGROUP_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// The least quota of the process's group and of those above it, rounded up; zero if there is none.
/// `root` goes before each absolute path.
Index cgroup_cpus(const char* root);

}  // namespace ingot::INGOT_ABI

#endif
