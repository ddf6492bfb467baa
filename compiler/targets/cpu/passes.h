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
///
/// An _int_mm with a stored weight whose sums become floats is ingot.byte_matmul(self, weight).
void fuse_quantized_layers(Model& model);

/// How a convolution's input is rounded to bytes. The tensors are stored, and all zero until
/// calibration fills them. `zero_level` is one byte, and the others have a float for each channel.
struct FixedScales {
  const Node* node;  ///< The ingot.to_levels, which has the channels along `dim`.
  std::int64_t dim;
  const Value *steps, *inverse_steps, *zero_level;
  const Value* mean_steps;  ///< The channel's mean value, over its step.
};

/// Gives the int8 convolutions inputs that are bytes, on scales that are fixed ahead of time.
/// Whatever else reads such an input reads those bytes too. The model has its weights extracted.
/// This adds
///
///   ingot.to_levels(self, inverse_steps, zero_level, dim)
///   ingot.from_levels(self, steps, zero_level, dim)
///
/// which with only `self` just change its type, and nodes of ingot.quantized_convolution that also
/// have the real_op, real_weight and real_bias that they stand for, and its other arguments.
std::vector<FixedScales> fix_activation_scales(Model& model, const PrecisionPolicy& policy,
                                               const Target& target);

/// Computes only the tokens of a padded batch that some output depends on.
void skip_padding(Program& program);

/// Runs chains of steps tile by tile, where that keeps what passes between them in cache, or
/// for a target that saves memory, where that leaves less of it live.
void fuse_in_tiles(Program& program);

/// Has the kernels of a few small layers compiled with the model, for their sizes and epilogues.
void fix_small_layers(Program& program);

/// Has each layer that can take the form of its kernel that needs the least memory.
void use_compact_kernels(Program& program);

/// For shape_cpu_loops.
void split_complex(Loop& loop);

/// `shape_loops`, which here also cuts a loop where that removes a condition.
void shape_cpu_loops(Program& program);

/// Puts independent chains of steps side by side, where no step is large enough to share among CPU
/// threads. It comes after all passes that move or rewrite steps.
void schedule_branches(Program& program);

/// Sets each function's `scratch_bytes`, once its kernels are settled.
void size_scratch(Program& program);

}  // namespace ingot::compiler
