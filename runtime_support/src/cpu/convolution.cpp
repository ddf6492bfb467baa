// Convolution as a matrix product whose left operand is read from the input through a table.
#ifndef INGOT_TARGET
#include <ingot/cpu/pair_sums.h>

#include "cpu/blocking.h"
#include "cpu/patch_table.h"
#define INGOT_TARGET_SOURCE "cpu/convolution.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"
#include "cpu/paired_product.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr Index kTableFloats = kMaxBlockRows * kMaxPassSegments * sizeof(float*) / sizeof(float);
static_assert(kSumsFloats + kTableFloats + kStagingFloats <= kScratchFloats);

/// Computes one block of one group's result into `scratch`, in passes over the patch.
void compute_block(const Convolution& convolution, const PatchSegments& segments, Index group,
                   const Block& block, Destination destination, float* scratch) {
  const Index n = convolution.output_channels / convolution.groups;
  const Index k = segments.count * segments.length;
  const float* weight = convolution.weight + group * round_up(n, kPanelWidth) * k;
  Product product;
  product.rows = block.row_end - block.row_begin;
  set_columns(product, block.column_end - block.column_begin);
  const auto table = reinterpret_cast<const float**>(scratch + product.rows * block.row_stride);
  auto* staging =
      reinterpret_cast<float*>(table + product.rows * min(segments.count, kMaxPassSegments));
  product.a = table;
  product.b = weight + block.column_begin * k;
  product.panel_stride = k * kPanelWidth;
  product.c = scratch;
  product.c_row_stride = block.row_stride;

  const Partition pieces = partition(segments.length, kPanelWidth, kMaxPassDepth);
  const Partition sets =
      partition(segments.count, 1, min(kMaxPassDepth / segments.length, kMaxPassSegments));
  for (Index set = 0; set < sets.parts; ++set) {
    for (Index piece = 0; piece < pieces.parts; ++piece) {
      product.segments = sets.begin(set + 1) - sets.begin(set);
      product.length = pieces.begin(piece + 1) - pieces.begin(piece);
      const PatchPass pass{sets.begin(set), product.segments, pieces.begin(piece), product.length};
      fill_patch_table(convolution, segments, group, pass, block.row_begin, product.rows, table,
                       staging);
      const bool last = set + 1 == sets.parts && piece + 1 == pieces.parts;
      product.next_b = last ? weight + (block.column_end < n ? block.column_end : 0) * k
                            : product.b + product.segments * product.length * kPanelWidth;
      if (last) product.destination = destination;
      multiply(product);
      product.b = product.next_b;
      product.accumulate = true;
    }
  }
}

/// Copies a pass of one output pixel's patch, for one group. It may write a vector more.
const float* copy_patch(const Convolution& convolution, Index pixel, const PairedPass& pass,
                        float* room) {
  const Window& depth = convolution.depth;
  const Window& height = convolution.height;
  const Window& width = convolution.width;
  const Index channels = convolution.input_channels;
  const PixelRun place = run_from(convolution, pixel);
  const Index first_tap = pass.start / channels;
  Index tap_x = first_tap % width.kernel;
  Index tap_y = first_tap / width.kernel % height.kernel;
  Index tap_z = first_tap / width.kernel / height.kernel;
  for (Index done = 0, channel = pass.start % channels; done < pass.length; channel = 0) {
    const Index count = min(channels - channel, pass.length - done);
    const Index z = input_position(depth, place.z, tap_z);
    const Index y = input_position(height, place.y, tap_y);
    const Index x = input_position(width, place.x, tap_x);
    if (is_inside(depth, z) && is_inside(height, y) && is_inside(width, x)) {
      const Index line = (place.image * depth.input + z) * height.input + y;
      const float* source = convolution.input + (line * width.input + x) * channels + channel;
      for (Index j = 0; j < count; j += kLanes) store(room + done + j, load(source + j, count - j));
    } else {
      for (Index j = 0; j < count; j += kLanes) store(room + done + j, Vec{});
    }
    done += count;
    if (++tap_x < width.kernel) continue;
    tap_x = 0;
    if (++tap_y < height.kernel) continue;
    tap_y = 0;
    ++tap_z;
  }
  return room;
}

}  // namespace

void convolution(Context& context, const Convolution& arguments, Epilogue epilogue) {
  const Index groups = arguments.groups;
  const Index m =
      arguments.batch * arguments.depth.output * arguments.height.output * arguments.width.output;
  if (m == 0 || arguments.output_channels == 0) return;
  const Index n = arguments.output_channels / groups;
  const PatchSegments segments = segment_patch(arguments);
  const Index k = segments.count * segments.length;
  const auto finish = [&](Block block, Index group) {
    block.column_begin += group * n;
    block.column_end += group * n;
    epilogue(block);
  };

  const bool pointwise = is_pointwise(arguments.depth) && is_pointwise(arguments.height) &&
                         is_pointwise(arguments.width);
  Gemm product{m, n, k};
  product.b = arguments.weight;
  product.b_is_packed = true;
  product.destination = arguments.destination;
  product.pair_sums = arguments.pair_sums;
  if (k == 0 || (pointwise && groups == 1)) {
    product.a = arguments.input;
    product.a_row_stride = k;
    for (Index group = 0; group < groups; ++group) {
      gemm(context, product, [&](const Block& block) { finish(block, group); });
    }
    return;
  }
  if (takes_paired_product(product)) {
    const auto patches = [&](Index pixel, const PairedPass& pass, float* room) {
      return copy_patch(arguments, pixel, pass, room);
    };
    paired_product(context, product, patches, epilogue);
    return;
  }

  const ProductBlocks blocks =
      plan_product(context, groups, m, n, k, kTileRows, kTilePanels * kPanelWidth);
  const Index tasks = blocks.rows.parts * blocks.columns.parts * groups;
  run_tasks(context, blocks.threads, tasks, [&](Index task, float* scratch) {
    // Groups vary fastest, since neighbouring groups share cache lines of input and output.
    const Block block = blocks.block(task / groups, scratch);
    const Index group = task % groups;
    const Destination destination = worth_fetching(arguments.destination, block.row_begin,
                                                   group * n + block.column_begin, m * n * groups);
    compute_block(arguments, segments, group, block, destination, scratch);
    finish(block, group);
  });
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
