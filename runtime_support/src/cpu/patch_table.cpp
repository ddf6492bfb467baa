// Finds the input under each output pixel of a convolution.
#include "cpu/patch_table.h"

#include <algorithm>

namespace ingot::INGOT_ABI {
namespace {

alignas(64) constexpr float kZeros[kMaxPassDepth] = {};

/// With this many channels, one tap is long enough to pay for its own table entry.
constexpr Index kManyChannels = 32;

/// One kernel row for a pixel whose first tap is at `x`, with zeros for the taps outside `row`.
void stage_kernel_row(const Convolution& convolution, const float* row, Index x, Index length,
                      float* staging) {
  const Index channels = convolution.input_channels;
  const Index start = x * channels;
  const auto row_length = static_cast<std::uint64_t>(convolution.width.input * channels);
  for (Index i = 0; i < length; ++i) {
    staging[i] = static_cast<std::uint64_t>(start + i) < row_length ? row[start + i] : 0.0F;
  }
}

/// Fills the entries of one segment for `run`, whose input row starts at `row`.
void fill_run(const Convolution& convolution, const PatchSegments& segments, const PixelRun& run,
              const float* row, Index tap, const float** entries, float*& staging) {
  const Index channels = convolution.input_channels;
  const Index stride = convolution.width.stride;
  const Index first_x = input_position(convolution.width, run.x, tap);
  const Index last_whole_x = convolution.width.input - segments.taps;
  const auto fill_edge = [&](Index i) {
    entries[i] = segments.taps == 1 ? kZeros : staging;
    if (segments.taps == 1) return;
    stage_kernel_row(convolution, row, first_x + i * stride, segments.length, staging);
    staging += segments.length;
  };
  Index begin = 0;
  Index end = run.count;
  for (; begin < end && first_x + begin * stride < 0; ++begin) fill_edge(begin);
  for (; begin < end && first_x + (end - 1) * stride > last_whole_x; --end) fill_edge(end - 1);
#pragma GCC unroll 4
  for (Index i = begin; i < end; ++i) entries[i] = row + (first_x + i * stride) * channels;
}

void advance(const Convolution& convolution, PixelRun& run) {
  run.x = 0;
  if (++run.y < convolution.height.output) return;
  run.y = 0;
  if (++run.z < convolution.depth.output) return;
  run.z = 0;
  ++run.image;
}

}  // namespace

PatchSegments segment_patch(const Convolution& convolution) {
  const Window& width = convolution.width;
  const Index channels = convolution.input_channels / convolution.groups;
  const Index rows = convolution.depth.kernel * convolution.height.kernel;
  const bool contiguous = convolution.groups == 1 && width.dilation == 1;
  if (contiguous && channels < kManyChannels && width.kernel * channels <= kMaxPassDepth) {
    return {rows, width.kernel * channels, width.kernel};
  }
  return {rows * width.kernel, channels, 1};
}

void fill_patch_table(const Convolution& convolution, const PatchSegments& segments, Index group,
                      const PatchPass& pass, Index first_pixel, Index pixels, const float** table,
                      float* staging) {
  const Window& depth = convolution.depth;
  const Window& height = convolution.height;
  const Window& width = convolution.width;
  const Index channels = convolution.input_channels;
  const Index first_channel = group * (channels / convolution.groups) + pass.offset;
  // A kernel row sees what the row one stride above it sees from the next output line, so most
  // entries are copies: all but the last line of those that lie in the first pixel's plane.
  const Index plane = height.output * width.output;
  const Index copied = max(min(pixels, plane - first_pixel % plane) - width.output, 0);
  const Index stride_segments = height.stride * width.kernel / segments.taps;
  const PixelRun first_run = run_from(convolution, first_pixel);
  const PixelRun run_after_copies = run_from(convolution, first_pixel + copied);
  for (Index segment = 0; segment < pass.segments; ++segment) {
    const Index tap = (pass.first_segment + segment) * segments.taps;
    const Index kernel_row = tap / width.kernel;
    const Index tap_z = kernel_row / height.kernel;
    const Index tap_y = kernel_row - tap_z * height.kernel;
    const bool copies =
        height.dilation == 1 && tap_y >= height.stride && segment >= stride_segments;
    if (copies && copied > 0) {
      const float** above = table + (segment - stride_segments) * pixels;
      std::copy_n(above + width.output, copied, table + segment * pixels);
    }
    PixelRun run = copies ? run_after_copies : first_run;
    for (Index done = copies ? copied : 0; done < pixels;
         done += run.count, advance(convolution, run)) {
      run.count = min(width.output - run.x, pixels - done);
      const float** entries = table + segment * pixels + done;
      const Index z = input_position(depth, run.z, tap_z);
      const Index y = input_position(height, run.y, tap_y);
      if (is_inside(depth, z) && is_inside(height, y)) {
        const Index row = (run.image * depth.input + z) * height.input + y;
        fill_run(convolution, segments, run,
                 convolution.input + row * width.input * channels + first_channel,
                 tap - kernel_row * width.kernel, entries, staging);
      } else {
        for (Index i = 0; i < run.count; ++i) entries[i] = kZeros;
      }
    }
  }
}

}  // namespace ingot::INGOT_ABI
