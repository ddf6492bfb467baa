// The `quantized_decomposed` operators of PT2E. PyTorch defines them in Python, so libtorch lacks
// them, and generated code cannot call them there.
#pragma once

#include <string_view>

namespace ingot::compiler {

/// `op` is a node's.
inline bool is_quantization_operator(std::string_view op) {
  return op.starts_with("quantized_decomposed.");
}

/// Gives this process's dispatcher those that it does not have yet.
void define_quantization_operators();

}  // namespace ingot::compiler
