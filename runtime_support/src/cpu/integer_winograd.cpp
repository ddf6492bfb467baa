// Winograd's convolution of bytes, for x86. At the points 0, 1, -1, 2, -2 and infinity, transformed
// bytes fit 16 bits. Sums wrap around in 32 bits, and come back as 576 times the result. As 576 is
// 9 * 64 and 9 has an inverse there, that gives every result below 2^25 exactly.
//
// The weights stay bytes in memory, and each block of tiles transforms them for itself.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/blocking.h"
#include "cpu/narrow_patches.h"
#define INGOT_TARGET_SOURCE "cpu/integer_winograd.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
//
#include "cpu/int8_arithmetic.h"
#include "cpu/integer_winograd.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
#if INGOT_TARGET == INGOT_ISA_AVX512 || INGOT_TARGET == INGOT_ISA_AVX2
namespace byte_winograd_detail {

constexpr Index kMostTiles = 32, kMostChannels = 1024;
/// Channels are multiplied a chunk at a time, and their sums come back a pass at a time.
constexpr Index kChunkChannels = kLineBytes, kPassChannels = 3 * kChunkChannels;
static_assert(9 * kPassChannels * 128 * 128 < 1 << 25);
constexpr Index kStripWidth = 2 * kLanes;
constexpr int kTileHeight = kLanes == 16 ? 8 : 6;

/// One point of one chunk of one tile: its even channels, then its odd ones.
constexpr Index kPointBytes = 2 * kChunkChannels;
constexpr Index kInputBytes = Index{512} << 10;

struct Scratch {
  /// One row of points, which stays in L1: [4 channels][even or odd][vector].
  Vec filters[6][kChunkChannels];
  /// Spare tiles keep the points of one tile out of each other's cache sets.
  Vec products[kTilePixels][kMostTiles + 1][2];
  Vec results[4][kMostTiles * 4][2];
  alignas(64) std::byte room[5 * kTilePixels * kMostChannels];
  /// [chunk][point][tile], with a spare line after each point.
  alignas(64) std::byte inputs[kInputBytes + kMostChannels * kTilePixels];
};
static_assert(sizeof(Scratch) <= kScratchBytesPerThread);

struct Tiles {
  const NarrowConvolution& convolution;
  ByteSource source;
  Scratch& scratch;
  Index first, count;
  Index point_stride = count * kPointBytes + kLineBytes;
  Index across = ceil_div(convolution.width.output, 4);
  Index down = ceil_div(convolution.height.output, 4);
  float steps[kMostTiles] = {};

  std::byte* inputs_of(Index channel) const {
    return scratch.inputs + channel / kChunkChannels * kTilePixels * point_stride +
           channel % kChunkChannels;
  }
};

/// d = B' d.
INGOT_INLINE void transform_levels(Shorts (&d)[6]) {
  const Shorts even = d[4] - d[2], odd = (d[3] - d[1]) * 2;
  const Shorts low_even = d[4] - d[2] * 4, low_odd = d[3] - d[1] * 4;
  d[0] = (d[0] - d[2]) * 4 + even;
  d[5] = d[5] - d[3] - odd * 2;
  d[1] = low_even + low_odd;
  d[2] = low_even - low_odd;
  d[3] = even + odd;
  d[4] = even - odd;
}

/// G g, without the factors of G's rows.
INGOT_INLINE void transform_taps(const Shorts (&g)[3], Shorts (&points)[6]) {
  const Shorts outer = g[0] + g[2], weighted = g[0] + g[2] * 4, twice = g[1] + g[1];
  points[0] = g[0];
  points[1] = outer + g[1];
  points[2] = outer - g[1];
  points[3] = weighted + twice;
  points[4] = weighted - twice;
  points[5] = g[2];
}

/// Leaves 24 A' m in the first four, with those factors.
INGOT_INLINE void transform_sums(Bits (&m)[6]) {
  const Bits even = (m[1] + m[2]) << 2, odd = (m[1] - m[2]) << 2;
  const Bits wide_even = m[3] + m[4], wide_odd = m[3] - m[4];
  m[0] = ((m[0] + (m[0] << 1)) << 1) - even + wide_even;
  m[1] = (wide_odd << 1) - odd;
  m[2] = (wide_even << 2) - even;
  m[3] = ((wide_odd + m[5] + (m[5] << 1)) << 3) - odd;
}

void transform_pixels(const Tiles& tiles, const ByteTile& tile, Bits flip, Index number) {
  const Index point_stride = tiles.point_stride;
  for (Index channel = 0; channel < tiles.convolution.input_channels; channel += sizeof(Vec)) {
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part) {
      Shorts half[6][6];
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x) {
        Shorts d[6];
#pragma GCC unroll 6
        for (int y = 0; y < 6; ++y) {
          const Bits words = to_bits(load_raw(tile.pixels[y * 6 + x] + channel)) ^ flip;
          d[y] = reinterpret_cast<Shorts>(words << 8 * (1 - part)) >> 8;
        }
        transform_levels(d);
#pragma GCC unroll 6
        for (int y = 0; y < 6; ++y) half[y][x] = d[y];
      }
      std::byte* target = tiles.inputs_of(channel) + number * kPointBytes + part * kChunkChannels;
#pragma GCC unroll 6
      for (Shorts(&line)[6] : half) {
        transform_levels(line);
#pragma GCC unroll 6
        for (int x = 0; x < 6; ++x, target += point_stride) store_raw(target, line[x]);
      }
    }
  }
}

void transform_tiles(Tiles& tiles, TileReader read) {
  const Window &height = tiles.convolution.height, &width = tiles.convolution.width;
  const Bits flip = Bits{} + (tiles.source == ByteSource::kUnsignedLevels ? 0x80808080U : 0U);
  ByteTile tile;
  tile.room = tiles.scratch.room;
  for (Index i = 0; i < tiles.count; ++i) {
    const Index number = tiles.first + i, line = number / tiles.across;
    const Index top = line % tiles.down * 4 - height.padding;
    const Index left = number % tiles.across * 4 - width.padding;
    Index* place = tile.places;
    for (Index y = top; y < top + 6; ++y) {
      const Index start = (line / tiles.down * height.input + y) * width.input;
      for (Index x = left; x < left + 6; ++x)
        *place++ = y >= 0 && y < height.input && x >= 0 && x < width.input ? start + x : -1;
    }
    tiles.steps[i] = read(tile);
    transform_pixels(tiles, tile, flip, i);
  }
}

/// Where the vector from `column` on has its words in its panel's first line. One past the last
/// panel repeats another.
const std::byte* words_of(const NarrowConvolution& c, Index column) {
  const Index panel = min(column, c.output_channels - 1) / kPanelWidth;
  return static_cast<const std::byte*>(c.weight) +
         panel * kInt8Layout.panel_bytes(9 * c.input_channels) + column % kPanelWidth * 4;
}

/// Row kRow of the points, for `lines` of four channels and one vector of a strip.
template <int kRow>
void transform_filters(const std::byte* words, Index tap_bytes, Index lines, Vec* filters) {
  constexpr std::int16_t kBiases[] = {128, 3 * 128, 128, 7 * 128, 3 * 128, 128};
  for (Index line = 0; line < lines; ++line, words += kLineBytes) {
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part, filters += 2) {
      Shorts row[3], points[6];
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        Shorts g[3];
#pragma GCC unroll 3
        for (int y = 0; y < 3; ++y) {
          const Bits bytes = to_bits(load_raw(words + (y * 3 + x) * tap_bytes));
          g[y] = reinterpret_cast<Shorts>(PlainSteps::right_part(bytes, part));
        }
        transform_taps(g, points);
        row[x] = points[kRow] - kBiases[kRow];
      }
      transform_taps(row, points);
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x) filters[x * kChunkChannels] = reinterpret_cast<Vec>(points[x]);
    }
  }
}

/// One point of kRows tiles.
template <bool kDotProducts, int kRows>
void multiply_point(const std::byte* a, const Vec* b, Index lines, bool accumulate, Vec (*c)[2]) {
  Vec sums[kRows][2] = {};
#pragma GCC unroll 1
  for (Index line = 0; line < lines; ++line, a += 4) {
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part, b += 2) {
      const Vec right[] = {pin(b[0]), pin(b[1])};
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const Vec left = pin(broadcast_word(a + i * kPointBytes + part * kChunkChannels));
        sums[i][0] = pin(add_short_products<kDotProducts>(sums[i][0], left, right[0]));
        sums[i][1] = pin(add_short_products<kDotProducts>(sums[i][1], left, right[1]));
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i) {
    Vec& total = c[i / 2][i % 2];
    total = accumulate ? add_words(total, sums[i / 2][i % 2]) : sums[i / 2][i % 2];
  }
}

template <bool kDotProducts, int... kRows>
void multiply_chunk(const Tiles& tiles, Index column, Index channel,
                    std::integer_sequence<int, kRows...> /*all*/) {
  static constexpr void (*kKernels[])(const std::byte*, const Vec*, Index, bool,
                                      Vec(*)[2]) = {&multiply_point<kDotProducts, kRows + 1>...};
  static constexpr void (*kTransforms[])(const std::byte*, Index, Index, Vec*) = {
      transform_filters<0>, transform_filters<1>, transform_filters<2>,
      transform_filters<3>, transform_filters<4>, transform_filters<5>};
  const NarrowConvolution& c = tiles.convolution;
  const Index height = ceil_div(tiles.count, ceil_div(tiles.count, kTileHeight));
  const Index tap_bytes = c.input_channels / 4 * kLineBytes;
  const Index lines = min(c.input_channels - channel, kChunkChannels) / 4;
  const bool is_last = channel + kChunkChannels >= c.input_channels;
  const std::byte *words[2], *next[2];
  for (int j = 0; j < 2; ++j) {
    words[j] = words_of(c, column + j * kLanes) + kInt8Layout.offset(channel);
    next[j] = is_last ? words_of(c, column + j * kLanes + kStripWidth) + kInt8Layout.offset(0)
                      : words[j] + lines * kLineBytes;
  }
  const std::byte* inputs = tiles.inputs_of(channel);
  for (int point = 0; point < kTilePixels; ++point, inputs += tiles.point_stride) {
    for (int j = 0; j < 2 && point % 6 == 0; ++j)
      kTransforms[point / 6](words[j], tap_bytes, lines, tiles.scratch.filters[0] + j);
    // The points share the fetching of the next chunk's nine taps.
#pragma GCC unroll 8
    for (int line = 0; line < 4 * kStripWidth / kPanelWidth; ++line) {
      prefetch_line(reinterpret_cast<std::uintptr_t>(next[line / 4]) + point / 4 * tap_bytes +
                    (point % 4 * 4 + line % 4) * kLineBytes);
    }
    for (Index i = 0; i < tiles.count; i += height) {
      kKernels[min(height, tiles.count - i) - 1](
          inputs + i * kPointBytes, tiles.scratch.filters[point % 6], lines,
          channel % kPassChannels != 0, tiles.scratch.products[point] + i);
    }
  }
}

void restore_tiles(const Tiles& tiles, Index column, bool accumulate) {
  constexpr std::uint32_t kInverseOf9 = 0x38e38e39;
  for (int j = 0; j < 2; ++j) {
    const Vec scales = tiles.source == ByteSource::kRotated
                           ? load_raw(words_of(tiles.convolution, column + j * kLanes))
                           : broadcast(1);
    for (Index i = 0; i < tiles.count; ++i) {
      Bits half[4][6];
#pragma GCC unroll 6
      for (int y = 0; y < 6; ++y) {
        Bits m[6];
#pragma GCC unroll 6
        for (int x = 0; x < 6; ++x) m[x] = to_bits(tiles.scratch.products[y * 6 + x][i][j]);
        transform_sums(m);
#pragma GCC unroll 4
        for (int x = 0; x < 4; ++x) half[x][y] = m[x];
      }
      const Vec unit = scales * (tiles.steps[i] / 64);
#pragma GCC unroll 4
      for (int x = 0; x < 4; ++x) {
        transform_sums(half[x]);
#pragma GCC unroll 4
        for (int y = 0; y < 4; ++y) {
          Vec& result = tiles.scratch.results[y][i * 4 + x][j];
          const Vec sum = to_floats(reinterpret_cast<Mask>(half[x][y] * kInverseOf9));
          result = fma(sum, unit, accumulate ? result : Vec{});
        }
      }
    }
  }
}

/// Hands over each line of pixels in each run of tiles.
void emit_tiles(const Tiles& tiles, Index left, Index right, Epilogue epilogue) {
  const Index height = tiles.convolution.height.output, width = tiles.convolution.width.output;
  for (Index i = 0, run = 0; i < tiles.count; i += run) {
    const Index line = (tiles.first + i) / tiles.across, x = (tiles.first + i) % tiles.across * 4;
    const Index top = line % tiles.down * 4;
    run = min(tiles.count - i, tiles.across - x / 4);
    for (Index y = 0; y < min(4, height - top); ++y) {
      const Index pixel = (line / tiles.down * height + top + y) * width + x;
      epilogue({reinterpret_cast<const float*>(tiles.scratch.results[y][i * 4]), kStripWidth, pixel,
                pixel + min(run * 4, width - x), left, right});
    }
  }
}

void convolve_strip(const Tiles& tiles, Index column) {
  constexpr auto kHeights = std::make_integer_sequence<int, kTileHeight>{};
  const Index channels = tiles.convolution.input_channels;
  for (Index channel = 0; channel < channels; channel += kChunkChannels) {
    if (has_int8_dot_products()) {
      multiply_chunk<true>(tiles, column, channel, kHeights);
    } else {
      multiply_chunk<false>(tiles, column, channel, kHeights);
    }
    const Index end = channel + kChunkChannels;
    if (end >= channels || end % kPassChannels == 0)
      restore_tiles(tiles, column, channel >= kPassChannels);
  }
}

Index tiles_in_block(Index channels) {
  return min(kInputBytes / (kTilePixels * 2 * round_up(channels, kLineBytes)), kMostTiles);
}

bool has_zero_points(const NarrowConvolution& c) {
  for (Index column = 0; column < c.output_channels; ++column) {
    if (read_as<float>(words_of(c, column)) != 0) return true;
  }
  return false;
}

}  // namespace byte_winograd_detail

bool takes_integer_winograd(const NarrowConvolution& convolution, ByteSource source) {
  using namespace byte_winograd_detail;
  const NarrowConvolution& c = convolution;
  if (!suits_narrow_winograd(c) || c.input_channels % 4 != 0 || c.input_channels > kMostChannels)
    return false;
  // The costs are those of one image, so that its result does not depend on the batch. They count
  // products of 16-bit numbers for each filter.
  const Index tiles = ceil_div(c.height.output, 4) * ceil_div(c.width.output, 4);
  const bool is_fast = has_int8_dot_products();
  const Index transforms = is_fast ? 130 : 60;
  const Index cost =
      tiles * (kTilePixels +
               2 * transforms * ceil_div(c.input_channels, kPassChannels) / c.input_channels) +
      transforms * ceil_div(tiles, tiles_in_block(c.input_channels));
  const Index direct =
      c.height.output * c.width.output * (is_fast || source == ByteSource::kRotated ? 5 : 9);
  return cost < direct && (source == ByteSource::kRotated || !has_zero_points(c));
}

void integer_winograd(Context& context, const NarrowConvolution& convolution, ByteSource source,
                      TileReader read, Epilogue epilogue) {
  using namespace byte_winograd_detail;
  const NarrowConvolution& c = convolution;
  const Index count = c.batch * ceil_div(c.height.output, 4) * ceil_div(c.width.output, 4);
  if (count == 0) return;
  ProductBlocks blocks;
  blocks.rows = partition(count, 1, tiles_in_block(c.input_channels));
  blocks.columns = {c.output_channels, kStripWidth, 1};
  blocks.threads = useful_threads(context, static_cast<double>(count * 18 * c.input_channels) *
                                               static_cast<double>(c.output_channels + 48));
  share_blocks(blocks, 1, {3, source == ByteSource::kRotated ? 32.0 : 8.0});
  run_tasks(context, blocks.threads, blocks.rows.parts * blocks.columns.parts,
            [&](Index task, float* scratch) {
              const Block block = blocks.block(task, scratch);
              Tiles tiles{c, source, *reinterpret_cast<Scratch*>(scratch), block.row_begin,
                          block.row_end - block.row_begin};
              transform_tiles(tiles, read);
              for (Index left = block.column_begin; left < block.column_end; left += kStripWidth) {
                convolve_strip(tiles, left);
                emit_tiles(tiles, left, min(left + kStripWidth, block.column_end), epilogue);
              }
            });
}
#else
// Arm's products of bytes are four times as fast as those of 16-bit numbers, or more.
bool takes_integer_winograd(const NarrowConvolution& /*convolution*/, ByteSource /*source*/) {
  return false;
}

void integer_winograd(Context& /*context*/, const NarrowConvolution& /*convolution*/,
                      ByteSource /*source*/, TileReader /*read*/, Epilogue /*epilogue*/) {
  __builtin_trap();
}
#endif

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
