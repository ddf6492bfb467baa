// The header and table of a weights file, and the hash that ties the file to generated code.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// Depends on the entries' names, types, shapes, encodings and offsets, never on their values.
std::uint64_t weights_layout_hash(const Plan& plan);

/// From this entry on, all are first values of state. A file may leave out those at its end that
/// are zero.
std::size_t first_optional_entry(const Plan& plan);
/// The size of the data from `entry` on.
std::int64_t bytes_from(const Plan& plan, std::size_t entry);

/// The bytes that precede the data. Entry i follows at prefix size + Plan::weight_offsets[i], and
/// the file ends at prefix size + Plan::weight_bytes - `omitted_bytes`.
std::string weights_file_prefix(const Plan& plan, std::int64_t omitted_bytes = 0);

}  // namespace ingot::compiler
