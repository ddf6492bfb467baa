// The passes that only the CPU has, in the order in which they run.
#pragma once

#include "compiler/ir/loops.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

/// Turns each layer of dequantized bytes with a dequantized, stored weight into one of these, which
/// give float32:
///
///   ingot.quantized_linear(input, input_scale, input_zero_point,
///                          weight, weight_scales, weight_zero_points, weight_sums, bias)
///   ingot.quantized_matmul(the same), whose weight is [inputs, outputs]
///   ingot.quantized_convolution(the same, stride, padding, dilation, groups)
///
/// The input's parameters are numbers, or tensors with one element or one for each row. The weight
/// is int8. Each output has a float32 scale, an int32 zero point, and the float32 sum of its
/// weights less that zero point.
void fuse_quantized_layers(Model& model);

/// Computes only the tokens of a padded batch that some output depends on.
void skip_padding(Program& program);

/// Runs chains of steps tile by tile, where that keeps what passes between them in cache.
void fuse_in_tiles(Program& program);

/// Has the kernels of a few small layers compiled with the model, for their sizes and epilogues.
void fix_small_layers(Program& program);

/// For shape_cpu_loops.
void split_complex(Loop& loop);

/// `shape_loops`, which here also cuts a loop where that removes a condition.
void shape_cpu_loops(Program& program);

/// Puts independent chains of steps side by side, where no step is large enough to share among CPU
/// threads. It comes after all passes that move or rewrite steps.
void schedule_branches(Program& program);

}  // namespace ingot::compiler
