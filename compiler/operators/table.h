// The table of operators: a row has an operator's traits and its rule. Each family fills in its
// own.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/rule.h"
#include "compiler/operators/traits.h"

namespace ingot::compiler {

class OperatorTable {
 public:
  struct Row {
    Traits traits = 0;
    /// Empty if a pass rewrites the operator, or libtorch has to.
    Rule rule;
  };

  /// `names` is separated by spaces. Each is "add", for all its overloads, or "max.dim", which
  /// takes precedence. Names outside ATen start with their namespace: "torchvision::nms".
  void add(std::string_view names, Traits traits, const Rule& rule = {});
  void add(std::string_view names, const Rule& rule) { add(names, 0, rule); }

  /// `op` is a node's. Null if it has no row.
  const Row* find(std::string_view op) const;
  /// By names such as "aten.add" and "aten.max.dim".
  const auto& rows() const { return rows_; }

 private:
  std::map<std::string, Row, std::less<>> rows_;
};

const OperatorTable& operator_table();

/// Null if the operator has none.
const Rule* find_rule(std::string_view op);

/// The operators that have a rule, sorted: "aten.add" stands for all its overloads.
std::vector<std::string> native_operators();

// The families, in rules/.
void add_view_rules(OperatorTable& table);
void add_arranging_rules(OperatorTable& table);
void add_indexing_rules(OperatorTable& table);
void add_segment_rules(OperatorTable& table);
void add_scatter_rules(OperatorTable& table);
void add_sorting_rules(OperatorTable& table);
void add_counting_rules(OperatorTable& table);
void add_histogram_rules(OperatorTable& table);
void add_pooling_rules(OperatorTable& table);
void add_padding_rules(OperatorTable& table);
void add_resizing_rules(OperatorTable& table);
void add_sampling_rules(OperatorTable& table);
void add_pointwise_rules(OperatorTable& table);
void add_activation_rules(OperatorTable& table);
void add_function_rules(OperatorTable& table);
void add_conversion_rules(OperatorTable& table);
void add_quantization_rules(OperatorTable& table);
void add_quantized_layer_rules(OperatorTable& table);
void add_factory_rules(OperatorTable& table);
void add_random_rules(OperatorTable& table);
void add_reduction_rules(OperatorTable& table);
void add_scan_rules(OperatorTable& table);
void add_distance_rules(OperatorTable& table);
void add_loss_rules(OperatorTable& table);
void add_matmul_rules(OperatorTable& table);
void add_einsum_rules(OperatorTable& table);
void add_softmax_rules(OperatorTable& table);
void add_linear_algebra_rules(OperatorTable& table);
void add_fourier_rules(OperatorTable& table);
void add_convolution_rules(OperatorTable& table);
void add_normalization_rules(OperatorTable& table);
void add_attention_rules(OperatorTable& table);
void add_recurrent_rules(OperatorTable& table);
void add_torchvision_rules(OperatorTable& table);
void add_decomposition_rules(OperatorTable& table);
void add_pointwise_gradient_rules(OperatorTable& table);
void add_layer_gradient_rules(OperatorTable& table);
void add_control_rules(OperatorTable& table);

}  // namespace ingot::compiler
