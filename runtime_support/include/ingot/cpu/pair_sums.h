// Winograd's inner product: what the compiler and the kernel agree on.
//
//   x * u + y * v = (x + v) * (y + u) - x * y - u * v
//
// The last two terms each depend on one operand alone, so a matrix product computes them once. The
// rest takes two additions and one multiply-add, in place of two multiply-adds. That pays on a CPU
// whose adders are separate from its multipliers.
#ifndef INGOT_CPU_PAIR_SUMS_H
#define INGOT_CPU_PAIR_SUMS_H

#include <ingot/cpu/kernel_arguments.h>

namespace ingot::INGOT_ABI {

constexpr Index kMaxPairedDepth = 768;
constexpr Index kPairedStripWidth = 2 * kPanelWidth;
/// With fewer rows, the weights come from memory no faster than they are multiplied.
constexpr Index kMinPairedRows = 20;

/// Whether a [k, n] matrix is large enough to repay the preparation of each row that meets it.
constexpr bool repays_pairing(Index k, Index n) { return k >= 96 && n >= 96; }

/// A part of the depth. Each of its first `pairs` terms is paired with the one that many further
/// on, and the rest are multiplied as they are, which keeps both kinds of unit busy. Every second
/// pair uses the identity with y and u negated, so that no mean can build up in the sum.
struct PairedPass {
  Index start, length, pairs;
};

constexpr Index paired_passes(Index k) { return ceil_div(k, kMaxPairedDepth); }

constexpr PairedPass paired_pass(Index k, Index number) {
  const Index step = round_up(ceil_div(k, paired_passes(k)), 3 * kPanelWidth);
  const Index length = min(k - number * step, step);
  return {number * step, length, length / 6 * 2};
}

/// The floats that each pass has in a matrix's pair sums. The first is the usual size of a weight,
/// or zero if nothing may be paired. From kPanelWidth on, each column has its signed sum of u * v.
/// Those of a strip are NaN if pairing would make one of its columns inaccurate.
constexpr Index pair_sums_stride(Index n) { return kPanelWidth + round_up(n, kPairedStripWidth); }

/// Writes the pair sums of a packed [k, n] matrix.
void encode_pair_sums(const float* packed, Index k, Index n, float* sums);

}  // namespace ingot::INGOT_ABI

#endif
