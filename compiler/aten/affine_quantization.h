// torchao's operators between real numbers and integer levels. It defines them in Python, so
// libtorch lacks them. Here they are composites, which the compiler traces.
#pragma once

namespace ingot::compiler {

/// Gives this process's dispatcher those that it does not have yet.
void define_affine_operators();

}  // namespace ingot::compiler
