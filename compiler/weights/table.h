// The table of a weights file, whose hash ties the file to generated code. docs/generated-code.md
// describes its columns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// One line. If it was parsed, its `weight` has no buffer and no source, and in format 1 no recipe.
struct TableEntry {
  std::int64_t offset = 0, bytes = 0;
  DType dtype = DType::kFloat32;
  Weight weight;
  std::string quoted_name;

  /// Entries of one source that agree in this hold the same bytes.
  std::string layout() const;
};

std::vector<TableEntry> table_entries(const Plan& plan);
std::string table_text(const Plan& plan);
/// Takes the table of any released format. Throws UserError if it is malformed.
std::vector<TableEntry> parse_table(std::string_view text);

/// Depends on the table alone, and so never on the weights' values.
std::uint64_t weights_layout_hash(const Plan& plan);

/// From this entry on, all are first values of state. A file may leave out those at its end that
/// are zero.
std::size_t first_optional_entry(const Plan& plan);

/// The size of the data from `entry` on.
std::int64_t bytes_from(const Plan& plan, std::size_t entry);

/// The bytes that precede the data. Entry i follows at prefix size + Plan::weight_offsets[i], and
/// the checksum at prefix size + Plan::weight_bytes - `omitted_bytes`.
std::string weights_file_prefix(const Plan& plan, std::int64_t omitted_bytes = 0);

}  // namespace ingot::compiler
