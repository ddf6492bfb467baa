// Attention, as the targets are given it.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include "compiler/lowering/builder.h"
#include "compiler/operators/rules/softmax.h"

namespace ingot::compiler {

/// The tensors are [batch, head, row, column].
struct AttentionLayer {
  Tensor query, key, value;
  Expr scale;  ///< A float64.
  bool is_causal = false;
  SoftmaxKind kind = SoftmaxKind::kSafe;
  /// Applies masks and biases to the scaled scores, an element at a time.
  std::function<Tensor(const Tensor&)> map_scores;

  Shape scores_shape() const { return with(query.shape(), 3, key.size(2)); }
};

/// What `map_scores` makes of a stand-in for the scores.
struct MappedScores {
  Buffer* block;
  Tensor scores;

  bool is_score(Expr value) const { return value->op == Op::kLoad && value->buffer == block; }
  bool depends_on_score(Expr value) const {
    return std::ranges::any_of(loads_in(value), [&](Expr read) { return is_score(read); });
  }
  Expr at(const Indices& index, Expr score) const {
    return replace(scores.at(index),
                   {Op::kLoad, [&](Expr read) { return is_score(read) ? score : read; }});
  }
};

/// Gives `kernel` its sizes, its operands in `dtype` and its output, emits it and returns the
/// output. Keys and values keep their type if the kernel has a `narrow_type`.
Tensor call_attention(Builder& build, Attention kernel, const AttentionLayer& layer, DType dtype,
                      std::optional<Epilogue> score_map = {});

}  // namespace ingot::compiler
