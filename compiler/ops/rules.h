// The table of lowering rules. Each family of operators fills in its own rows.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/operator.h"

namespace ingot::compiler {

/// One tensor for each result of a node, with lists flattened. A Python scalar is a tensor of rank
/// 0. Each is converted to the recorded type, and is required to have the recorded shape.
struct Results {
  Results() = default;
  Results(Tensor only) : tensors{std::move(only)} {}  // NOLINT(google-explicit-constructor)
  Results(std::vector<Tensor> all)
      : tensors(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Tensor> all) : tensors(all) {}

  std::vector<Tensor> tensors;
};

/// Right for all arguments, or else it declines.
using Rule = std::function<Results(Operator&)>;

class Rules {
 public:
  /// `names` is separated by spaces. Each is "add", for all its overloads, or "max.dim", which
  /// takes precedence. Names outside ATen start with their namespace: "torchvision::nms".
  void add(std::string_view names, const Rule& rule);

  /// `op` is a node's. Null if there is no rule.
  const Rule* find(std::string_view op) const;
  /// As in "aten.add" and "aten.max.dim", sorted.
  std::vector<std::string> names() const;

 private:
  std::map<std::string, Rule, std::less<>> rules_;
};

const Rules& all_rules();

// The families, in rules/.
void add_view_rules(Rules& rules);
void add_arranging_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_segment_rules(Rules& rules);
void add_scatter_rules(Rules& rules);
void add_sorting_rules(Rules& rules);
void add_counting_rules(Rules& rules);
void add_pooling_rules(Rules& rules);
void add_padding_rules(Rules& rules);
void add_resizing_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_pointwise_rules(Rules& rules);
void add_activation_rules(Rules& rules);
void add_function_rules(Rules& rules);
void add_conversion_rules(Rules& rules);
void add_quantization_rules(Rules& rules);
void add_quantized_layer_rules(Rules& rules);
void add_factory_rules(Rules& rules);
void add_random_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_scan_rules(Rules& rules);
void add_distance_rules(Rules& rules);
void add_loss_rules(Rules& rules);
void add_matmul_rules(Rules& rules);
void add_einsum_rules(Rules& rules);
void add_softmax_rules(Rules& rules);
void add_linear_algebra_rules(Rules& rules);
void add_fourier_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_normalization_rules(Rules& rules);
void add_attention_rules(Rules& rules);
void add_recurrent_rules(Rules& rules);
void add_control_rules(Rules& rules);

}  // namespace ingot::compiler
