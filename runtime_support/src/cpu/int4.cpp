// Products of 4-bit weights, which expand to those of int8.cpp.
#ifndef INGOT_TARGET
#include <ingot/cpu/dot_products.h>

#include "cpu/narrow_product.h"
#define INGOT_TARGET_SOURCE "cpu/int4.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/narrow_tile.h"
//
#include "cpu/arm_matrices.h"
//
#include "cpu/int8_arithmetic.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

constexpr int kGroupLines = kInt4Group / 4;

/// The int8 lines of one group of a block, for the vector of columns whose words start at `block`.
INGOT_INLINE void expand_group(const std::byte* block, int group, Bits (&lines)[kGroupLines]) {
  const Bits step = to_bits(load_raw(block)) >> 8 * group & 255U;
  const Bits offset = (to_bits(load_raw(block + kLineBytes)) >> 8 * group & 255U) * 0x01010101U;
#pragma GCC unroll 4
  for (int line = 0; line < kGroupLines; ++line) {
    const Index source = 2 + (group * kGroupLines + line) / 2;
    const Bits codes = to_bits(load_raw(block + source * kLineBytes)) >> line % 2 * 4;
    // No byte carries into the next.
    lines[line] = (codes & 0x0f0f0f0fU) * step + offset;
  }
}

void expand_panel(const std::byte* block, Index blocks, std::byte* expanded) {
  for (; blocks > 0; --blocks) {
    for (Index vector = 0; vector < kLineBytes; vector += sizeof(Vec)) {
#pragma GCC unroll 4
      for (int group = 0; group < kDepthBlock / kInt4Group; ++group) {
        Bits lines[kGroupLines];
        expand_group(block + vector, group, lines);
#pragma GCC unroll 4
        for (int line = 0; line < kGroupLines; ++line) {
          store_raw(expanded + (group * kGroupLines + line) * kLineBytes + vector, lines[line]);
        }
      }
    }
    block += kInt4Layout.block_bytes;
    expanded += kInt8Layout.block_bytes;
  }
}

/// One row uses each weight once, so it takes them straight from the registers.
template <typename Steps>
void multiply_int4_row(const NarrowStrip& strip) {
  constexpr int kWays = kGroupLines / kVectorsPerPanel;
  for (Index panel = 0; panel < strip.panels; ++panel) {
    const std::byte* block = strip.b + panel * strip.b_stride;
    Vec sums[kVectorsPerPanel][kWays] = {}, totals[kVectorsPerPanel] = {};
    for (Index depth = 0; depth < strip.length; depth += kDepthBlock) {
#pragma GCC unroll 16
      for (Index offset = 0; offset < kInt4Layout.block_bytes; offset += kLineBytes) {
        prefetch_line(reinterpret_cast<std::uintptr_t>(block) + offset + 4096);
      }
#pragma GCC unroll 4
      for (int group = 0; group < kDepthBlock / kInt4Group; ++group) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectorsPerPanel; ++j) {
          Bits lines[kGroupLines];
          expand_group(block + j * sizeof(Vec), group, lines);
#pragma GCC unroll 16
          for (int i = 0; i < kGroupLines * Steps::kParts; ++i) {
            const int line = i / Steps::kParts;
            const int part = i % Steps::kParts;
            const Vec left =
                broadcast_word(strip.a + depth + Steps::word(group * kGroupLines + line, part));
            Vec& sum = sums[j][line % kWays];
            sum = pin(Steps::add_product(sum, left, Steps::right_part(lines[line], part)));
          }
        }
      }
      block += kInt4Layout.block_bytes;
      if constexpr (Steps::kRunLines > 0) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectorsPerPanel; ++j) {
          Vec sum{};
#pragma GCC unroll 4
          for (Vec& way : sums[j]) {
            sum = add_words(sum, way);
            way = Vec{};
          }
          Steps::end_run(totals[j], sum, strip.a, depth / kShortSumDepth);
        }
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < kVectorsPerPanel; ++j) {
      Vec sum = add_words(Steps::start(strip.a), totals[j]);
#pragma GCC unroll 4
      for (const Vec way : sums[j]) sum = Steps::kParts < 4 ? add_words(sum, way) : sum + way;
      float* c = strip.c + panel * kPanelWidth + j * kLanes;
      const std::byte* scales = strip.scales + panel * strip.panel_bytes + j * sizeof(Vec);
      store(c, Int8Arithmetic<Steps>::finish(sum, strip.a, scales,
                                             strip.accumulate ? load(c) : -Vec{}));
    }
  }
}

template <typename Steps>
void multiply_int4_strip(const NarrowStrip& strip) {
  if (strip.rows == 1) {
    multiply_int4_row<Steps>(strip);
    return;
  }
  const Index blocks = ceil_div(strip.length, kDepthBlock);
  NarrowStrip expanded = strip;
  expanded.b = strip.workspace;
  expanded.b_stride = blocks * kInt8Layout.block_bytes;
  expanded.next_bytes_per_line = kLineBytes * kInt4Layout.block_bytes / kInt8Layout.block_bytes;
  for (Index panel = 0; panel < strip.panels; ++panel) {
    expand_panel(strip.b + panel * strip.b_stride, blocks,
                 strip.workspace + panel * expanded.b_stride);
  }
  int8_format().multiply(expanded);
}

NarrowFormat int4_format() {
  NarrowFormat format = int8_format();
  format.layout = kInt4Layout;
  format.multiply = multiply_int4_strip<BytePairSteps>;
  if (has_int8_dot_products()) format.multiply = multiply_int4_strip<DotProductSteps>;
  return format;
}

}  // namespace

void gemm_int4(Context& context, const NarrowGemm& arguments, Epilogue epilogue) {
  run_narrow_gemm(context, int4_format(), arguments, epilogue);
}

void lookup_int4(Context& context, const NarrowLookup& arguments, Epilogue epilogue) {
  run_narrow_lookup(context, kInt4Layout, decode_int4, arguments, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
