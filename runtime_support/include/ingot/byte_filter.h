// One pass of resizing a picture of bytes, with weights in fixed point.
#ifndef INGOT_BYTE_FILTER_H
#define INGOT_BYTE_FILTER_H

#include <ingot/cpu/context.h>
#include <ingot/index.h>

#include <cstdint>

namespace ingot::INGOT_ABI {

/// Makes a dense [outer, to, inner] of a dense [outer, from, inner].
struct ByteFilter {
  const std::uint8_t* input = nullptr;
  std::uint8_t* output = nullptr;
  /// For each of `to`, the run of `from` that it sums, and a row of `width` weights.
  const std::int64_t *starts = nullptr, *counts = nullptr;
  const std::int32_t* weights = nullptr;
  const std::int64_t* fraction_bits = nullptr;  ///< Of a weight. There is at least one.
  Index outer = 0, from = 0, to = 0, inner = 0, width = 0;
};

void filter_bytes(Context& context, const ByteFilter& arguments);

}  // namespace ingot::INGOT_ABI

#endif
