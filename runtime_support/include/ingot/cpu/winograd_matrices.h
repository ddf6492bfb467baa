// What the compiler and the Winograd kernel agree on: how filters are transformed, and where that
// pays. Nothing here depends on the instruction set.
#ifndef INGOT_CPU_WINOGRAD_MATRICES_H
#define INGOT_CPU_WINOGRAD_MATRICES_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// A tile of 2 interpolates at 0, 1, -1 and infinity.
constexpr double kWinograd2G[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};

/// A tile of 4 interpolates at 0, +-near, +-far and infinity. Points that are nearly reciprocal
/// keep the transforms well conditioned, and these have powers that are exact in float32.
constexpr double kWinogradNear = 0.625;
constexpr double kWinogradFar = 1.5;

/// Element [row][tap] of the (tile + 2) x 3 matrix G. A 3x3 filter g is stored as G g G', whose
/// element [i][j] goes to matrix i * (tile + 2) + j.
constexpr double winograd_g(int tile, int row, int tap) {
  if (tile == 2) return kWinograd2G[row][tap];
  constexpr double kPoints[] = {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  if (row == 5) return tap == 2 ? 1 : 0;
  double value = 1;
  for (int power = 0; power < tap; ++power) value *= kPoints[row];
  for (int other = 0; other < 5; ++other) {
    if (other != row) value /= kPoints[row] - kPoints[other];
  }
  return value;
}

/// The transformed input of one block of tiles may take this much of a thread's scratch memory.
constexpr Index kWinogradInputFloats = 160 * 1024;

/// With more input channels than this, not even one tile fits.
constexpr Index kMaxWinogradChannels = 4096;

/// The tile that makes a 3x3 convolution fastest, or 0 if that is the direct kernel.
constexpr int winograd_tile(Index input_channels, Index output_channels, Index output_height,
                            Index output_width, Index batch) {
  // Costs are in multiply-adds. A weight takes as long as 12 to come from memory at 25 GB/s, and
  // about as long as 6 from the last cache; an element takes as long as 24 to transform.
  constexpr double kColdWeight = 12;
  constexpr double kWarmWeight = 6;
  constexpr double kTransform = 24;
  if (min(input_channels, output_channels) < 16 || input_channels > kMaxWinogradChannels) return 0;
  const auto inputs = static_cast<double>(input_channels);
  const auto outputs = static_cast<double>(round_up(output_channels, 16));
  // Prefetching hides most of the shorter of the two.
  const auto overlap = [](double a, double b) { return a > b ? a + b / 4 : b + a / 4; };
  const double pixels = static_cast<double>(batch) * static_cast<double>(output_height) *
                        static_cast<double>(output_width);
  // The direct kernel is the more accurate, and has the smaller weights, so it wins a near tie.
  double least = 0.9 * 9 * inputs * outputs * overlap(pixels, kColdWeight);
  int best = 0;
  for (int tile = 2; tile <= 4; tile += 2) {
    const int points = (tile + 2) * (tile + 2);
    const double tiles = static_cast<double>(batch) *
                         static_cast<double>(ceil_div(output_height, tile)) *
                         static_cast<double>(ceil_div(output_width, tile));
    const double blocks = tiles * points * inputs / kWinogradInputFloats;
    const double reading = kColdWeight + (blocks > 1 ? blocks * kWarmWeight : 0);
    const double cost = points * (inputs * outputs * overlap(tiles, reading) +
                                  tiles * (inputs + outputs) * kTransform);
    if (cost < least) {
      least = cost;
      best = tile;
    }
  }
  return best;
}

/// Along one dimension, a filter is cut into runs of three taps, the last filled up with zeros.
/// Each of the six rows of G for a tile of 4 makes one packed [run][input channel] x [output
/// channel].
constexpr Index winograd_line_depth(Index taps, Index input_channels) {
  return ceil_div(taps, 3) * input_channels;
}

/// Whether that is faster than the direct kernel, even one that pairs its terms.
constexpr bool repays_winograd_line(Index taps, Index input_channels, Index output_channels,
                                    Index pixels) {
  constexpr Index kTransform = 16, kMinPixels = 128, kMaxDepth = 3072;
  const Index depth = winograd_line_depth(taps, input_channels), n = round_up(output_channels, 16);
  return pixels >= kMinPixels && depth <= kMaxDepth &&
         2 * (depth * n + kTransform * (depth + n)) < taps * input_channels * n;
}

}  // namespace ingot::INGOT_ABI

#endif
