#include "compiler/operators/table.h"

#include <algorithm>
#include <sstream>

#include "compiler/aten/schema.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

Traits traits_of(const Schema& schema) {
  const bool is_view = schema.returns.size() == 1 && !schema.returns[0].is_written &&
                       !schema.returns[0].alias_set.empty();
  const bool writes = std::ranges::any_of(schema.parameters, &Parameter::is_written);
  return (is_view ? kView : 0) | (writes ? kWrites : 0) | (schema.is_random ? kRandom : 0);
}

}  // namespace

void OperatorTable::add(std::string_view names, Traits traits, const Rule& rule) {
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) {
    const std::size_t separator = name.find("::");
    name = separator == std::string::npos ? "aten." + name : name.replace(separator, 2, ".");
    if (!rows_.emplace(name, Row{traits, rule}).second) internal_error(name + " has two rows");
  }
}

const OperatorTable::Row* OperatorTable::find(std::string_view op) const {
  auto found = rows_.find(op);
  if (found == rows_.end()) found = rows_.find(op.substr(0, op.rfind('.')));
  return found == rows_.end() ? nullptr : &found->second;
}

const OperatorTable& operator_table() {
  static const OperatorTable kTable = [] {
    OperatorTable table;
    add_view_rules(table);
    add_arranging_rules(table);
    add_indexing_rules(table);
    add_segment_rules(table);
    add_scatter_rules(table);
    add_sorting_rules(table);
    add_counting_rules(table);
    add_histogram_rules(table);
    add_pooling_rules(table);
    add_padding_rules(table);
    add_resizing_rules(table);
    add_sampling_rules(table);
    add_pointwise_rules(table);
    add_activation_rules(table);
    add_function_rules(table);
    add_conversion_rules(table);
    add_quantization_rules(table);
    add_quantized_layer_rules(table);
    add_factory_rules(table);
    add_random_rules(table);
    add_reduction_rules(table);
    add_scan_rules(table);
    add_distance_rules(table);
    add_loss_rules(table);
    add_matmul_rules(table);
    add_einsum_rules(table);
    add_softmax_rules(table);
    add_linear_algebra_rules(table);
    add_fourier_rules(table);
    add_convolution_rules(table);
    add_normalization_rules(table);
    add_attention_rules(table);
    add_recurrent_rules(table);
    add_torchvision_rules(table);
    add_decomposition_rules(table);
    add_pointwise_gradient_rules(table);
    add_layer_gradient_rules(table);
    add_control_rules(table);
    return table;
  }();
  return kTable;
}

const Rule* find_rule(std::string_view op) {
  const OperatorTable::Row* row = operator_table().find(op);
  return row != nullptr && row->rule ? &row->rule : nullptr;
}

bool has_trait(const Node& node, Traits traits) {
  const OperatorTable::Row* row = operator_table().find(node.op);
  if (row != nullptr && (row->traits & traits) != 0) return true;
  const Schema* schema =
      (traits & (kView | kWrites | kRandom)) != 0 ? find_schema(node.op) : nullptr;
  return schema != nullptr && (traits_of(*schema) & traits) != 0;
}

std::vector<std::string> native_operators() {
  std::vector<std::string> names;
  for (const auto& [name, row] : operator_table().rows()) {
    // Our passes make those of "ingot.", and no archive holds them.
    if (row.rule && !name.starts_with("ingot.")) names.push_back(name);
  }
  return names;
}

}  // namespace ingot::compiler
