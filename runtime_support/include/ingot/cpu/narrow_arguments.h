// What generated code tells the kernels whose weights are narrower than float32.
//
// Their weights are [k, n] matrices as ingot/narrow_weights.h encodes them, one after another and
// aligned to 64 bytes. Everything else is float32, as in kernel_arguments.h.
#ifndef INGOT_CPU_NARROW_ARGUMENTS_H
#define INGOT_CPU_NARROW_ARGUMENTS_H

#include <ingot/cpu/kernel_arguments.h>

namespace ingot::INGOT_ABI {

/// A Gemm with an encoded `b`.
struct NarrowGemm {
  Index m = 0, n = 0, k = 0;
  Index outer_batches = 1, inner_batches = 1;
  const float* a = nullptr;  ///< Unit stride along k.
  Index a_row_stride = 0, a_outer_stride = 0, a_inner_stride = 0;
  const void* b = nullptr;
  Index b_outer_stride = 0, b_inner_stride = 0;  ///< These count whole matrices.
  Destination destination{};
};

/// A Convolution with an encoded weight.
struct NarrowConvolution {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};
  const float* input = nullptr;  ///< Dense [batch][depth][height][width][input_channels].
  /// For each group, [depth tap][height tap][width tap][input channel] x [output channel].
  const void* weight = nullptr;
  Destination destination{};
};

/// A Convolution of an archive's own integers: result = sum of level * (weight - its zero point),
/// where unsigned levels count 128 less. It is exact while sums stay below 2^24.
struct QuantizedConvolution {
  Index batch = 1, groups = 1;
  Index input_channels = 0, output_channels = 0;  ///< Over all groups.
  Window depth{}, height{}, width{};
  const void* input = nullptr;  ///< Dense bytes, in the order of a NarrowConvolution's input.
  bool is_unsigned = false;
  Index padding_level = 0;
  const void* weight = nullptr;  ///< From encode_quantized.
};

/// result[i, p] = table[p, indices[i]]. A table of n embeddings of k features is thus the `b` of an
/// output layer that is tied to it. An index outside [0, n) raises, and gives zeros.
struct NarrowLookup {
  Index count = 0, n = 0, k = 0;
  const Index* indices = nullptr;  ///< Dense.
  const void* table = nullptr;
};

}  // namespace ingot::INGOT_ABI

#endif
