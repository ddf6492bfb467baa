// A recurrent layer, as the targets are given it.
#pragma once

#include <functional>
#include "compiler/lowering/builder.h"

namespace ingot::compiler {

/// Of one direction of one layer. The biases and the projection may be absent.
struct CellParameters {
  Tensor input_weight, hidden_weight, input_bias, hidden_bias, projection;
};

/// One direction of one layer. `projected` and `output` are [step, batch, features].
struct Sweep {
  Cell cell;
  CellParameters parameters;
  bool is_reversed;
  Strided projected, output, hidden, memory;
};

/// Emits the kernel. `place` gives it the [hidden, gates] `weight`, and any room that it needs.
void call_recurrent(Builder& build, const Sweep& sweep,
                    const std::function<void(Recurrent&, const Tensor& weight)>& place);

}  // namespace ingot::compiler
