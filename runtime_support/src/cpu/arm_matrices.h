// Arm's products of two rows by two columns. Included inside each target region, after
// cpu/narrow_tile.h, so it has no guard.
#if INGOT_TARGET == INGOT_ISA_NEON
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

constexpr std::uint32_t kSdot = 0x4e809400, kSmmla = 0x4e80a400;
constexpr std::uint32_t kBfdot = 0x6e40fc00, kBfmmla = 0x6e40ec00;

/// An instruction that adds a product to `sum`, encoded here: an assembler for Armv8.0 knows none
/// of them, and `.arch` would take the user's own extensions from the rest of the file.
template <std::uint32_t kOpcode>
INGOT_INLINE Vec add_by_instruction(Vec sum, Vec left, Vec right) {
  __asm__(
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
      "30,31\n.set .Lingot_v\\n,\\n\n.endr\n"
      ".inst %c3 + .Lingot_%0 + 32 * .Lingot_%1 + 65536 * .Lingot_%2"
      : "+w"(sum)
      : "w"(left), "w"(right), "n"(kOpcode));
  return sum;
}

/// A vector has two words of each of two columns.
constexpr int kColumnPairs = kPanelWidth / 2;

/// Interleaves each two lines of a panel. An odd last one is followed by zeros.
template <typename Arithmetic>
void pair_lines(const std::byte* b, Index lines, Vec* pairs) {
  for (Index line = 0; line < lines; line += 2, b += 2 * kLineBytes) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectorsPerPanel; ++j) {
      const Vec first = Arithmetic::right(b, j, 0);
      const Vec second = line + 1 < lines ? Arithmetic::right(b + kLineBytes, j, 0) : Vec{};
      *pairs++ = __builtin_shufflevector(first, second, 0, 4, 1, 5);
      *pairs++ = __builtin_shufflevector(first, second, 2, 6, 3, 7);
    }
  }
}

/// Up to 2 * kPairs rows. A missing last one repeats the one before.
template <typename Arithmetic, std::uint32_t kOpcode, int kPairs>
void multiply_row_pairs(const NarrowStrip& strip, Index row, Index panel, const Vec* pairs,
                        Index lines) {
  const std::byte* rows[2 * kPairs];
  for (int i = 0; i < 2 * kPairs; ++i)
    rows[i] = strip.a + min(row + i, strip.rows - 1) * Arithmetic::kRowBytes;
  Vec sums[kPairs][kColumnPairs] = {};
  for (Index line = 0; line < lines; line += 2, pairs += kColumnPairs) {
    Vec left[kPairs];
#pragma GCC unroll 3
    for (int i = 0; i < kPairs; ++i) {
      left[i] = vcombine_f32(read_as<float32x2_t>(rows[2 * i] + line * 4),
                             read_as<float32x2_t>(rows[2 * i + 1] + line * 4));
    }
#pragma GCC unroll 8
    for (int j = 0; j < kColumnPairs; ++j) {
#pragma GCC unroll 3
      for (int i = 0; i < kPairs; ++i)
        sums[i][j] = add_by_instruction<kOpcode>(sums[i][j], left[i], pairs[j]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < 2 * kPairs; ++i) {
    if (row + i >= strip.rows) break;
#pragma GCC unroll 4
    for (int j = 0; j < kVectorsPerPanel; ++j) {
      const Vec first = sums[i / 2][2 * j], second = sums[i / 2][2 * j + 1];
      const Vec sum = i % 2 == 0 ? __builtin_shufflevector(first, second, 0, 1, 4, 5)
                                 : __builtin_shufflevector(first, second, 2, 3, 6, 7);
      float* c = strip.c + (row + i) * strip.c_row_stride + panel * kPanelWidth + j * kLanes;
      const std::byte* scales = strip.scales + panel * strip.panel_bytes + j * sizeof(Vec);
      store(c, Arithmetic::finish(sum, rows[i], scales, strip.accumulate ? load(c) : -Vec{}));
    }
  }
}

/// As multiply_narrow_strip, for an Arithmetic of one part whose sums start from zero.
template <typename Arithmetic, std::uint32_t kOpcode>
void multiply_matrix_strip(const NarrowStrip& strip) {
  // Few rows would not repay the interleaving.
  if (strip.rows <= kNarrowTileRows) return multiply_narrow_strip<Arithmetic>(strip);
  const Index lines = round_up(strip.length, Arithmetic::kDepthUnit) / Arithmetic::kLineDepth;
  Vec pairs[kPassLines / 2 * kColumnPairs];
  for (Index panel = 0; panel < strip.panels; ++panel) {
    pair_lines<Arithmetic>(strip.b + panel * strip.b_stride, lines, pairs);
    Index row = 0;
    for (; strip.rows - row > 4; row += 6)
      multiply_row_pairs<Arithmetic, kOpcode, 3>(strip, row, panel, pairs, lines);
    for (; row < strip.rows; row += 2)
      multiply_row_pairs<Arithmetic, kOpcode, 1>(strip, row, panel, pairs, lines);
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
