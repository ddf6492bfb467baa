// The CPU's entries of KernelChoices.
#pragma once

#include "compiler/operators/kernel_choices.h"

namespace ingot::compiler {

Tensor cpu_product(Builder& build, Product& product);
Tensor cpu_convolution(Builder& build, const ConvolutionLayer& conv);
Tensor cpu_attention(Builder& build, const AttentionLayer& operands, const MappedScores& mapped);
bool cpu_recurrent(Builder& build, const Sweep& sweep);
Tensor cpu_layer_norm(Builder& build, const Tensor& input, int count, Expr epsilon,
                      const Tensor& weight, const Tensor& bias);
Tensor cpu_softmax(Builder& build, const Tensor& input, bool logarithm);
Tensor cpu_lookup(Builder& build, const Tensor& table, const Tensor& indices);
Tensor cpu_running_total(Builder& build, const Tensor& input, int dim, Reduction reduction);

/// The entry that lets a kernel pair the terms of a product with `weight`, where that may pay.
/// `packing` is that of its panels.
std::optional<Pointer> pair_sums_of(Builder& build, const Tensor& weight, Packing packing,
                                    Sym rows);

/// These give an absent tensor where loops are better.
Tensor complex_product(Builder& build, const Product& product);
/// Of wider integers that were bytes.
Tensor byte_product(Builder& build, const Product& product);

}  // namespace ingot::compiler
