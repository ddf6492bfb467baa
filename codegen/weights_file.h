// The header and table of a weights file, and the hash that ties the file to generated code.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// Depends on the entries' names, types, shapes, encodings and offsets, never on their values.
std::uint64_t weights_layout_hash(const Plan& plan);

/// The bytes that precede the data. Entry i follows at prefix size + Plan::weight_offsets[i], and
/// the file ends at prefix size + Plan::weight_bytes.
std::string weights_file_prefix(const Plan& plan);

}  // namespace ingot::compiler
