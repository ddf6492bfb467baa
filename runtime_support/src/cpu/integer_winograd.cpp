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

constexpr Index kMostTiles = 32, kMostChannels = 1024, kPassChannels = 128;
static_assert(9 * kPassChannels * 128 * 128 < 1 << 25);
constexpr Index kStripWidth = 2 * kLanes;
constexpr int kTileHeight = kLanes == 16 ? 8 : 6;

/// A point's filters are [4 channels][even or odd][vector], and then a line against cache
/// conflicts.
constexpr Index kPointVectors = kPassChannels + kLineBytes / sizeof(Vec);
constexpr Index kInputBytes = Index{400} << 10;

struct Scratch {
  Vec filters[kTilePixels][kPointVectors];
  Vec products[kMostTiles][kTilePixels * 2 + 2];
  Vec results[4][kMostTiles * 4][2];
  /// [tile][point][even or odd][channels]
  alignas(64) std::byte inputs[kInputBytes + kMostTiles * kLineBytes];
};
static_assert(sizeof(Scratch) <= kScratchBytesPerThread);
static_assert(5 * kTilePixels * kMostChannels <= sizeof(Scratch) - sizeof(Scratch::inputs));

struct Tiles {
  const NarrowConvolution& convolution;
  ByteSource source;
  Scratch& scratch;
  Index first, count;
  Index plane_bytes = round_up(convolution.input_channels, kLineBytes);
  Index tile_bytes = kTilePixels * 2 * plane_bytes + kLineBytes;
  Index across = ceil_div(convolution.width.output, 4);
  Index down = ceil_div(convolution.height.output, 4);
  float steps[kMostTiles] = {};
};

/// The even or the odd bytes of a vector that are 128 above their values.
INGOT_INLINE Shorts unbiased(Bits words, int part) {
  return reinterpret_cast<Shorts>(PlainSteps::right_part(words, part)) - 128;
}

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

void transform_pixels(const ByteTile& tile, Bits flip, Index channels, Index plane_bytes,
                      std::byte* points) {
  for (Index channel = 0; channel < channels; channel += sizeof(Vec)) {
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
      std::byte* target = points + part * plane_bytes + channel;
#pragma GCC unroll 6
      for (Shorts(&line)[6] : half) {
        transform_levels(line);
#pragma GCC unroll 6
        for (int x = 0; x < 6; ++x, target += 2 * plane_bytes) store_raw(target, line[x]);
      }
    }
  }
}

void transform_tiles(Tiles& tiles, TileReader read) {
  const Window &height = tiles.convolution.height, &width = tiles.convolution.width;
  const Bits flip = Bits{} + (tiles.source == ByteSource::kUnsignedLevels ? 0x80808080U : 0U);
  ByteTile tile;
  tile.room = reinterpret_cast<std::byte*>(&tiles.scratch);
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
    transform_pixels(tile, flip, tiles.convolution.input_channels, tiles.plane_bytes,
                     tiles.scratch.inputs + i * tiles.tile_bytes);
  }
}

/// Where the vector from `column` on has its words in its panel's first line. One past the last
/// panel repeats another.
const std::byte* words_of(const NarrowConvolution& c, Index column) {
  const Index panel = min(column, c.output_channels - 1) / kPanelWidth;
  return static_cast<const std::byte*>(c.weight) +
         panel * kInt8Layout.panel_bytes(9 * c.input_channels) + column % kPanelWidth * 4;
}

/// For `lines` of four channels from `channel` on, and one vector of a strip.
void transform_filters(const NarrowConvolution& c, Index column, Index channel, Index lines,
                       Vec* filters) {
  const Index tap_bytes = c.input_channels / 4 * kLineBytes;
  const std::byte* words =
      words_of(c, column) + kInt8Layout.header_bytes + channel / 4 * kLineBytes;
  for (Index line = 0; line < lines; ++line, words += kLineBytes) {
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part, filters += 2) {
      Shorts half[3][6];
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        Shorts g[3];
#pragma GCC unroll 3
        for (int y = 0; y < 3; ++y)
          g[y] = unbiased(to_bits(load_raw(words + (y * 3 + x) * tap_bytes)), part);
        transform_taps(g, half[x]);
      }
#pragma GCC unroll 6
      for (int y = 0; y < 6; ++y) {
        Shorts points[6];
        transform_taps({half[0][y], half[1][y], half[2][y]}, points);
#pragma GCC unroll 6
        for (int x = 0; x < 6; ++x)
          filters[(y * 6 + x) * kPointVectors] = reinterpret_cast<Vec>(points[x]);
      }
    }
  }
}

/// One point of kRows tiles.
template <bool kDotProducts, int kRows>
void multiply_point(const Tiles& tiles, const std::byte* a, const Vec* b, Index lines, Vec* c) {
  const Index tile_bytes = tiles.tile_bytes, plane_bytes = tiles.plane_bytes;
  Vec sums[kRows][2] = {};
#pragma GCC unroll 1
  for (int part = 0; part < 2; ++part, a += plane_bytes, b += 2) {
#pragma GCC unroll 2
    for (Index line = 0; line < lines; ++line) {
      const Vec right[] = {pin(b[line * 4]), pin(b[line * 4 + 1])};
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const Vec left = pin(broadcast_word(a + i * tile_bytes + line * 4));
        sums[i][0] = pin(add_short_products<kDotProducts>(sums[i][0], left, right[0]));
        sums[i][1] = pin(add_short_products<kDotProducts>(sums[i][1], left, right[1]));
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += std::extent_v<decltype(Scratch::products), 1>) {
    c[0] = sums[i][0];
    c[1] = sums[i][1];
  }
}

/// Meanwhile fetches the nine runs of weights that each panel has from `next` on.
template <bool kDotProducts, int... kRows>
void multiply_points(const Tiles& tiles, Index channel, Index lines,
                     const std::byte* const (&next)[2],
                     std::integer_sequence<int, kRows...> /*all*/) {
  static constexpr void (*kKernels[])(const Tiles&, const std::byte*, const Vec*, Index,
                                      Vec*) = {&multiply_point<kDotProducts, kRows + 1>...};
  const Index height = ceil_div(tiles.count, ceil_div(tiles.count, kTileHeight));
  const Index tap_lines = tiles.convolution.input_channels / 4;
  for (Index point = 0; point < kTilePixels; ++point) {
    for (Index line = point % 4; line < lines; line += 4) {
      for (int j = 0; j < kStripWidth / kPanelWidth; ++j) {
        prefetch_line(reinterpret_cast<std::uintptr_t>(next[j]) +
                      (point / 4 * tap_lines + line) * kLineBytes);
      }
    }
    for (Index i = 0; i < tiles.count; i += height) {
      kKernels[min(height, tiles.count - i) - 1](
          tiles,
          tiles.scratch.inputs + i * tiles.tile_bytes + point * 2 * tiles.plane_bytes + channel,
          tiles.scratch.filters[point], lines, &tiles.scratch.products[i][point * 2]);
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
        for (int x = 0; x < 6; ++x) m[x] = to_bits(tiles.scratch.products[i][(y * 6 + x) * 2 + j]);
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
  const NarrowConvolution& c = tiles.convolution;
  const Partition passes = partition(c.input_channels, 4, kPassChannels);
  for (Index pass = 0; pass < passes.parts; ++pass) {
    const Index channel = passes.begin(pass), end = passes.begin(pass + 1);
    const Index lines = (end - channel) / 4;
    const std::byte* next[2];
    for (int j = 0; j < 2; ++j) {
      transform_filters(c, column + j * kLanes, channel, lines, tiles.scratch.filters[0] + j);
      const bool is_last = pass + 1 == passes.parts;
      next[j] = words_of(c, column + j * kLanes + (is_last ? kStripWidth : 0)) +
                kInt8Layout.header_bytes + (is_last ? 0 : end / 4 * kLineBytes);
    }
    if (has_int8_dot_products()) {
      multiply_points<true>(tiles, channel, lines, next, kHeights);
    } else {
      multiply_points<false>(tiles, channel, lines, next, kHeights);
    }
    restore_tiles(tiles, column, pass > 0);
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
  const Index transforms = is_fast ? 90 : 45;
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
