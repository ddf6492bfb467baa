#include "compiler/weights/shipped_code.h"

#include <ingot/weights_format.h>

#include <algorithm>
#include <cstring>
#include <regex>
#include <sstream>
#include <string>

#include "compiler/frontend/bytes.h"
#include "compiler/frontend/refuse.h"
#include "compiler/weights/shipped_file.h"

namespace ingot::compiler {
namespace {

/// What code requires of its weights.
struct Requirements {
  std::uint64_t layout_hash = 0;
  std::uint64_t graph_hash = 0;
  std::string_view table;  ///< Only a weights file has it.
};

Requirements read_weights_file(const Bytes& contents) {
  const ShippedFile file(contents);
  if (file.header().version != kWeightsVersion) {
    refuse(
        "the file has format version {}, so its code cannot read the version {} that this Ingot "
        "writes",
        file.header().version, kWeightsVersion);
  }
  return {file.header().layout_hash, file.header().graph_hash, file.table()};
}

/// Reads `kWeightsLayout = {layout hash, bytes, graph hash, ...};`.
Requirements read_source(std::string_view contents) {
  const std::size_t start = contents.find('{', contents.find("kWeightsLayout ="));
  if (start == std::string_view::npos) {
    refuse("this is neither a weights file nor a generated source file");
  }
  const std::string list(
      contents.substr(start, std::min<std::size_t>(contents.find('}', start) - start, 500)));
  std::istringstream fields(std::regex_replace(list, std::regex(R"(/\*\w+=\*/)"), ""));
  Requirements found;
  std::uint64_t bytes = 0;
  char mark = 0;
  fields >> std::hex >> mark >> found.layout_hash >> mark >> bytes >> mark >> found.graph_hash;
  return found;
}

/// The line of `text` that `position` is in.
std::string_view line_at(std::string_view text, std::size_t position) {
  text.remove_prefix(text.substr(0, position).rfind('\n') + 1);
  return text.empty() ? "nothing" : text.substr(0, text.find('\n'));
}

/// The value of `--precision` that a table was made with.
std::string_view precision_of(std::string_view table) {
  const std::string_view label = kWeightsPrecisionLabel;
  return table.starts_with(label) ? line_at(table, 0).substr(label.size()) : "archive";
}

std::string first_difference(std::string_view shipped, std::string_view table) {
  if (shipped.empty() || shipped == table) return "";
  if (precision_of(shipped) != precision_of(table))
    return fmt::format(": it is for --precision {}", precision_of(shipped));
  const std::size_t position = std::ranges::mismatch(shipped, table).in1 - shipped.begin();
  return fmt::format(": it has {} where the archive gives {}", line_at(shipped, position),
                     line_at(table, position));
}

}  // namespace

void check_against(const Plan& plan, const std::filesystem::path& shipped) {
  naming_file(shipped, [&] {
    std::error_code error;
    if (std::filesystem::is_directory(shipped, error)) refuse("this is a folder, not a file");
    const Bytes file = map_file(shipped);
    const Requirements required =
        is_weights_file(shipped) ? read_weights_file(file) : read_source(file.text());
    if (required.layout_hash != weights_layout_hash(plan)) {
      refuse("its layout is of another model, other options or another version of Ingot{}",
             first_difference(required.table, table_text(plan)));
    }
    if (required.graph_hash != plan.graph_hash) {
      refuse("it has the same tensors, but its graph has other operators, sizes or constants");
    }
  });
}

}  // namespace ingot::compiler
