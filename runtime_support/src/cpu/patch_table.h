// Presents a convolution's input as the left operand of a matrix product, without copying it.
#ifndef INGOT_SRC_CPU_PATCH_TABLE_H
#define INGOT_SRC_CPU_PATCH_TABLE_H

#include <ingot/cpu/kernel_arguments.h>

#include "cpu/blocking.h"

namespace ingot::INGOT_ABI {

inline Index input_position(const Window& window, Index output, Index tap) {
  return output * window.stride - window.padding + tap * window.dilation;
}

inline bool is_inside(const Window& window, Index position) {
  return position >= 0 && position < window.input;
}

/// Consecutive output pixels of one row.
struct PixelRun {
  Index image, z, y, x, count;
};

inline PixelRun run_from(const Convolution& convolution, Index pixel) {
  const Index line = pixel / convolution.width.output;
  const Index plane = line / convolution.height.output;
  return {plane / convolution.depth.output, plane % convolution.depth.output,
          line % convolution.height.output, pixel % convolution.width.output, 0};
}

/// The patch of input under one output pixel, as `count` contiguous runs of `length` floats.
struct PatchSegments {
  Index count = 0, length = 0;
  Index taps =
      1;  ///< Width taps in a segment: one, or a whole kernel row where that is contiguous.
};

PatchSegments segment_patch(const Convolution& convolution);

/// The part of a patch that one product covers: a piece of one segment, or several whole ones.
struct PatchPass {
  Index first_segment = 0, segments = 0;
  Index offset = 0, length = 0;
};

/// Limits that let a pass's table and staging area fit the scratch memory.
constexpr Index kMaxPassSegments = 32;
constexpr Index kStagingFloats = kMaxBlockRows * kMaxPassDepth;

/// Sets table[segment * pixels + i] to where that segment starts for output pixel `first_pixel +
/// i`. Padding points at zeros; a kernel row that is only partly padding is put together in
/// `staging`.
void fill_patch_table(const Convolution& convolution, const PatchSegments& segments, Index group,
                      const PatchPass& pass, Index first_pixel, Index pixels, const float** table,
                      float* staging);

}  // namespace ingot::INGOT_ABI

#endif
