// How many bytes of scratch memory a thread needs for a kernel, on any instruction set. No size may
// exceed the one given here, and those count only up to kLargeSize. The compiler calls these.
#ifndef INGOT_CPU_SCRATCH_SIZES_H
#define INGOT_CPU_SCRATCH_SIZES_H

#include <ingot/cpu/kernel_arguments.h>

#include <cstdint>

namespace ingot::INGOT_ABI::scratch {

constexpr Index kLargeSize = Index{1} << 20;

/// Of [m, k] by [k, n]. A convolution has a row for each pixel, and the columns of one group.
struct ProductSizes {
  Index m, n, k;
};

// These are for kernels without pair sums or Winograd's algorithm.
std::int64_t for_gemm(ProductSizes sizes, bool b_is_packed);
std::int64_t for_convolution(ProductSizes sizes, Index taps);
std::int64_t for_narrow_product(ProductSizes sizes);

std::int64_t for_fixed_gemm(Index k, Index a_row_stride);
std::int64_t for_fixed_convolution(const Convolution& convolution);
std::int64_t for_depthwise(Index pixels, Index channels);
std::int64_t for_byte_depthwise();
std::int64_t for_lookup(Index k);
/// A layer norm or a softmax.
std::int64_t for_rows(Index rows, Index columns);

/// For the compact kernels, whose sizes have no limit. One that takes floats copies `k` of them for
/// a convolution, and none for a product.
std::int64_t for_compact_floats(std::int64_t k);
std::int64_t for_compact_bytes(std::int64_t k, bool rounds_input);
std::int64_t for_compact_depthwise(std::int64_t taps);

}  // namespace ingot::INGOT_ABI::scratch

#endif
