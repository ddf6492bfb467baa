#include "codegen/weights_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/index.h>
#include <ingot/weights_format.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "codegen/graph_hash.h"
#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

std::string describe_encoding(const Weight& weight) {
  const auto packed = [&](std::string_view name) {
    const std::string prefix =
        is_narrow(weight.precision) ? fmt::format("{}-", name_of(weight.precision)) : "";
    return fmt::format("{}{}:{}x{}x{}", prefix, name, weight.matrices, weight.rows, weight.columns);
  };
  switch (weight.encoding) {
    case Encoding::kDense:
      return "dense";
    case Encoding::kPanels:
      return packed("panels");
    case Encoding::kWinograd2:
      return packed("winograd2");
    case Encoding::kWinograd4:
      return packed("winograd4");
    case Encoding::kIntegerRows:
      return packed("rows");
    case Encoding::kRowScales:
      return packed("scales");
    case Encoding::kQuantizedPanels:
      return packed("levels");
  }
  internal_error("unknown encoding");
}

/// docs/generated-code.md describes the columns.
std::string table_of(const Plan& plan) {
  std::string table;
  if (const Precision precision = plan.program.precision.precision; is_narrow(precision))
    table = fmt::format("{}{}\n", kWeightsPrecisionLabel, name_of(precision));
  for (std::size_t index = 0; index < plan.program.weights.size(); ++index) {
    const Weight& weight = plan.program.weights[index];
    table += fmt::format("{} {} {} [{}] [{}]+{} {} {:?}\n", plan.weight_offsets[index],
                         to_string(weight.buffer->bytes()), name_of(weight.buffer->dtype),
                         fmt::join(weight.sizes, ","), fmt::join(weight.strides, ","),
                         weight.offset, describe_encoding(weight), weight.buffer->name);
  }
  return table;
}

}  // namespace

std::uint64_t weights_layout_hash(const Plan& plan) { return hash_of(table_of(plan)); }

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
  const std::string table = table_of(plan);
  WeightsHeader header = {.version = kWeightsVersion,
                          .table_bytes = static_cast<std::uint32_t>(table.size()),
                          .layout_hash = hash_of(table)};
  std::memcpy(header.magic, kWeightsMagic, sizeof(kWeightsMagic));
  header.data_offset =
      round_up(sizeof(header) + table.size() + sizeof(plan.graph_hash) + sizeof(omitted_bytes),
               kWeightsPageBytes);
  header.file_bytes = header.data_offset + plan.weight_bytes - omitted_bytes;

  std::string prefix(reinterpret_cast<const char*>(&header), sizeof(header));
  prefix += table;
  prefix.append(reinterpret_cast<const char*>(&plan.graph_hash), sizeof(plan.graph_hash));
  prefix.resize(header.data_offset - sizeof(omitted_bytes));
  prefix.append(reinterpret_cast<const char*>(&omitted_bytes), sizeof(omitted_bytes));
  return prefix;
}

}  // namespace ingot::compiler
