// Recognizes the operators that multiply by a weight and add a bias, in both dialects.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/passes/graph/constants.h"
#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {

/// A linear layer or convolution.
struct Layer {
  enum class Kind : std::uint8_t {
    kLinear,       ///< The weight is [outputs, inputs].
    kMatmul,       ///< The weight is [inputs, outputs].
    kConvolution,  ///< The weight is [outputs, inputs / groups, ...].
    kTransposed,   ///< The weight is [inputs, outputs / groups, ...].
  };
  Kind kind;
  const Node* node;
  Value* input;
  Value* weight;
  Value* bias;               ///< Null, or [outputs].
  std::int64_t channel_dim;  ///< Of the result.

  Value* result() const { return node->results[0]; }
  Sym channels() const { return result()->type.shape[channel_dim]; }
};

/// Only sorts the arguments: it checks nothing about them, and leaves `channel_dim` unset.
std::optional<Layer> read_layer(const Node& node);
/// The same, and also for `matmul`.
std::optional<Layer> read_product(const Node& node);
/// Only a layer whose weight and bias are constants of its result's dtype.
std::optional<Layer> match_layer(const Node& node, const Constants& constants);

/// Defines `result` as the layer with another weight and bias. `bias` may be null.
void emit_layer(GraphBuilder& builder, const Layer& layer, Value* weight, Value* bias,
                Value* result);

}  // namespace ingot::compiler
