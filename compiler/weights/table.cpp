#include "compiler/weights/table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/index.h>
#include <ingot/weights_format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>
#include <regex>
#include <sstream>
#include <string_view>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"
#include "compiler/weights/identity.h"

namespace ingot::compiler {
namespace {

/// In the order of Encoding. Released files have these, so a new layout needs a new name.
constexpr std::array<std::string_view, 9> kEncodingNames = {"dense",     "panels", "winograd2",
                                                            "winograd4", "rows",   "scales",
                                                            "levels",    "pairs",  "winograd_line"};

std::string describe_encoding(const Weight& weight) {
  const std::string_view name = kEncodingNames.at(static_cast<std::size_t>(weight.encoding));
  if (weight.encoding == Encoding::kDense) return std::string(name);
  const std::string prefix =
      is_narrow(weight.precision) ? fmt::format("{}-", name_of(weight.precision)) : "";
  return fmt::format("{}{}:{}x{}x{}", prefix, name, weight.matrices, weight.rows, weight.columns);
}

[[noreturn]] void refuse_line(std::string_view line) {
  refuse("its table has the malformed line {:?}", line);
}

std::vector<std::int64_t> numbers_in(const std::string& list) {
  std::vector<std::int64_t> numbers;
  std::istringstream stream(list);
  for (std::int64_t number = 0; stream >> number; stream.ignore()) numbers.push_back(number);
  return numbers;
}

DType dtype_named(std::string_view name, std::string_view line) {
  for (int number = 0; number <= static_cast<int>(DType::kComplex128); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  refuse_line(line);
}

TableEntry parse_line(std::string_view line) {
  constexpr std::size_t kMaxFieldsLength = 2048;
  static const std::regex kFields(
      R"((\d{1,18}) (\d{1,18}) (\w+) \[([\d,]*)\] \[([\d,]*)\]\+(\d{1,18}) )"
      R"((?:(fp16|bf16|int8|int4)-)?(\w+)(?::([\dx]+))? (?:([0-9a-f]{16}) )?)");
  const std::string fields(line.substr(0, line.find('"')));
  std::smatch field;
  if (fields.size() > kMaxFieldsLength || !std::regex_match(fields, field, kFields))
    refuse_line(line);

  TableEntry entry{.offset = std::stoll(field[1]),
                   .bytes = std::stoll(field[2]),
                   .quoted_name = std::string(line.substr(fields.size()))};
  entry.dtype = dtype_named(field.str(3), line);
  Weight& weight = entry.weight;
  weight.sizes = numbers_in(field[4]);
  weight.strides = numbers_in(field[5]);
  weight.offset = std::stoll(field[6]);
  if (field[7].matched) weight.precision = precisions_by_name().at(field[7]);
  const auto* const encoding = std::ranges::find(kEncodingNames, field.str(8));
  const std::vector<std::int64_t> extents =
      field[9].matched ? numbers_in(field[9]) : std::vector<std::int64_t>(3, 1);
  if (encoding == kEncodingNames.end() || extents.size() != 3 ||
      weight.sizes.size() != weight.strides.size())
    refuse_line(line);
  weight.encoding = static_cast<Encoding>(encoding - kEncodingNames.begin());
  std::tie(weight.matrices, weight.rows, weight.columns) =
      std::tie(extents[0], extents[1], extents[2]);
  if (field[10].matched) weight.recipe = std::stoull(field[10], nullptr, 16);
  return entry;
}

}  // namespace

std::string TableEntry::layout() const {
  return fmt::format("{} {} [{}] [{}]+{} {}", bytes, name_of(dtype), fmt::join(weight.sizes, ","),
                     fmt::join(weight.strides, ","), weight.offset, describe_encoding(weight));
}

std::vector<TableEntry> table_entries(const Plan& plan) {
  std::vector<TableEntry> entries;
  for (const Weight& weight : plan.program.weights) {
    const Buffer& buffer = *weight.buffer;
    entries.push_back({plan.weight_offsets[entries.size()], buffer.bytes().hint(), buffer.dtype,
                       weight, fmt::format("{:?}", buffer.name)});
  }
  return entries;
}

std::string table_text(const Plan& plan) {
  std::string table;
  if (const Precision precision = plan.program.precision.precision; is_narrow(precision))
    table = fmt::format("{}{}\n", kWeightsPrecisionLabel, name_of(precision));
  for (const TableEntry& entry : table_entries(plan)) {
    table += fmt::format("{} {} {:016x} {}\n", entry.offset, entry.layout(), entry.weight.recipe,
                         entry.quoted_name);
  }
  return table;
}

std::vector<TableEntry> parse_table(std::string_view text) {
  std::vector<TableEntry> entries;
  for (const auto letters : std::views::split(text, '\n')) {
    const std::string_view line(letters.begin(), letters.end());
    if (!line.empty() && !line.starts_with(kWeightsPrecisionLabel))
      entries.push_back(parse_line(line));
  }
  return entries;
}

std::uint64_t weights_layout_hash(const Plan& plan) { return hash_of(table_text(plan)); }

std::size_t first_optional_entry(const Plan& plan) {
  int first = static_cast<int>(plan.program.weights.size());
  while (first > 0 && std::ranges::count(plan.program.state, first - 1, &State::initial_weight) > 0)
    --first;
  return first;
}

std::int64_t bytes_from(const Plan& plan, std::size_t entry) {
  return entry < plan.weight_offsets.size() ? plan.weight_bytes - plan.weight_offsets[entry] : 0;
}

std::string weights_file_prefix(const Plan& plan, std::int64_t omitted_bytes) {
  const std::string table = table_text(plan);
  WeightsHeader header = {.version = kWeightsVersion,
                          .table_bytes = static_cast<std::uint32_t>(table.size()),
                          .layout_hash = hash_of(table),
                          .graph_hash = plan.graph_hash};
  std::memcpy(header.magic, kWeightsMagic, sizeof(kWeightsMagic));
  header.data_offset =
      round_up(sizeof(header) + table.size() + sizeof(omitted_bytes), kWeightsPageBytes);
  header.file_bytes =
      header.data_offset + plan.weight_bytes - omitted_bytes + kWeightsChecksumBytes;

  std::string prefix(reinterpret_cast<const char*>(&header), sizeof(header));
  prefix += table;

  prefix.resize(header.data_offset - sizeof(omitted_bytes));
  prefix.append(reinterpret_cast<const char*>(&omitted_bytes), sizeof(omitted_bytes));
  return prefix;
}

}  // namespace ingot::compiler
