#include "compiler/ops/rules.h"

#include <sstream>

#include "compiler/ir/error.h"

namespace ingot::compiler {

void Rules::add(std::string_view names, const Rule& rule) {
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) {
    const std::size_t separator = name.find("::");
    name = separator == std::string::npos ? "aten." + name : name.replace(separator, 2, ".");
    if (!rules_.emplace(name, rule).second) internal_error(name + " has two rules");
  }
}

const Rule* Rules::find(std::string_view op) const {
  auto found = rules_.find(op);
  if (found == rules_.end()) found = rules_.find(op.substr(0, op.rfind('.')));
  return found == rules_.end() ? nullptr : &found->second;
}

std::vector<std::string> Rules::names() const {
  std::vector<std::string> names;
  for (const auto& [name, rule] : rules_) names.push_back(name);
  return names;
}

const Rules& all_rules() {
  static const Rules table = [] {
    Rules rules;
    add_view_rules(rules);
    add_arranging_rules(rules);
    add_indexing_rules(rules);
    add_segment_rules(rules);
    add_scatter_rules(rules);
    add_sorting_rules(rules);
    add_counting_rules(rules);
    add_pooling_rules(rules);
    add_padding_rules(rules);
    add_resizing_rules(rules);
    add_sampling_rules(rules);
    add_pointwise_rules(rules);
    add_activation_rules(rules);
    add_function_rules(rules);
    add_conversion_rules(rules);
    add_quantization_rules(rules);
    add_quantized_layer_rules(rules);
    add_factory_rules(rules);
    add_random_rules(rules);
    add_reduction_rules(rules);
    add_scan_rules(rules);
    add_distance_rules(rules);
    add_loss_rules(rules);
    add_matmul_rules(rules);
    add_einsum_rules(rules);
    add_softmax_rules(rules);
    add_linear_algebra_rules(rules);
    add_fourier_rules(rules);
    add_convolution_rules(rules);
    add_normalization_rules(rules);
    add_attention_rules(rules);
    add_recurrent_rules(rules);
    add_control_rules(rules);
    return rules;
  }();
  return table;
}

}  // namespace ingot::compiler
