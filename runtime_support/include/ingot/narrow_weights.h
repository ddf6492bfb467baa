// Encodes matrices for the kernels of cpu/narrow_arguments.h. The result suits every CPU.
#ifndef INGOT_NARROW_WEIGHTS_H
#define INGOT_NARROW_WEIGHTS_H

#include <ingot/index.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

enum class NarrowType { kBFloat16, kFloat16, kInt8, kInt4 };

/// A [k, n] matrix whose element [p, j] is values[p * k_stride + j * n_stride].
template <typename Element>
struct MatrixView {
  const Element* values = nullptr;
  Index k = 0, n = 0, k_stride = 0, n_stride = 0;
};

/// The size of an encoded [k, n] matrix, a multiple of 64.
Index narrow_bytes(NarrowType type, Index k, Index n);

/// Writes narrow_bytes to `encoded`. Columns are encoded apart from each other, so threads may
/// share a matrix: those from column j on, a multiple of 16, start at narrow_bytes(type, k, j).
/// The integer types turn a column that holds NaN or infinity into NaN.
///
/// With `feedback`, 4-bit weights make up for each other's rounding. It is a dense square over the
/// depths as `rotate_depths` leaves them, and [p][q], for q < p, is how much of the error at q is
/// taken from the weight at p.
void encode_narrow(NarrowType type, const MatrixView<float>& matrix, void* encoded,
                   const float* feedback = nullptr);

/// The integer types pad k to a multiple of this.
constexpr Index kRotatedDepths = 64;

/// Turns `count` values, a multiple of kRotatedDepths, as those types turn weights and inputs.
void rotate_depths(float* values, Index count);

/// Writes the narrow_bytes of a kInt8 matrix for a QuantizedConvolution, with a zero point for each
/// column.
void encode_quantized(const MatrixView<std::int8_t>& matrix, const std::int32_t* zero_points,
                      void* encoded);

/// The size of a [k, n] matrix of codes from 0 to 15, and its encoding, for LevelFactors.
Index nibble_bytes(Index k, Index n);
void encode_nibbles(const MatrixView<std::int8_t>& codes, void* encoded);

/// Writes the values that `encoded` stands for as a dense [n][k]: column after column.
void decode_narrow(NarrowType type, const void* encoded, Index k, Index n, float* columns);

}  // namespace ingot::INGOT_ABI

#endif
