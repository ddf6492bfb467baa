// Tiles that Winograd's algorithm would get wrong, and their direct convolution. Included inside
// each target region, so it has no guard.
//
// The algorithm's rounding errors follow the largest value of a tile and reach all of its outputs,
// also those whose windows do not hold that value. A sum of squares, or energy, measures both.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// The first output pixel of a tile.
struct Corner {
  Index image, y, x;
};

template <int kSide>
struct InputTile {
  const float* pixels[kSide][kSide];
  int rows, columns;  ///< Of the outputs that exist.
};

template <int kSide>
INGOT_INLINE InputTile<kSide> input_tile(const WinogradConvolution& convolution,
                                         const Corner& corner) {
  static constexpr float kZeros[kMaxWinogradChannels] = {};
  const Window& height = convolution.height;
  const Window& width = convolution.width;
  InputTile<kSide> tile;
  for (int row = 0; row < kSide; ++row) {
    const Index y = corner.y + row - height.padding;
    const Index line = (corner.image * height.input + y) * width.input;
#pragma GCC unroll 6
    for (int column = 0; column < kSide; ++column) {
      const Index x = corner.x + column - width.padding;
      const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
      tile.pixels[row][column] =
          inside ? convolution.input + (line + x) * convolution.input_channels : kZeros;
    }
  }
  tile.rows = static_cast<int>(min(height.output - corner.y, kSide - 2));
  tile.columns = static_cast<int>(min(width.output - corner.x, kSide - 2));
  return tile;
}

template <int kSide>
[[gnu::noinline]] bool has_faint_window(const InputTile<kSide>& tile, Index channels, float least) {
  float threes[kSide][kSide - 2];
  for (int row = 0; row < kSide; ++row) {
    float energies[kSide];
    for (int column = 0; column < kSide; ++column)
      energies[column] = energy_of(tile.pixels[row][column], channels);
    for (int x = 0; x < kSide - 2; ++x)
      threes[row][x] = energies[x] + energies[x + 1] + energies[x + 2];
  }
  for (int y = 0; y < tile.rows; ++y) {
    for (int x = 0; x < tile.columns; ++x) {
      if (threes[y][x] + threes[y + 1][x] + threes[y + 2][x] < least) return true;
    }
  }
  return false;
}

template <int kSide>
INGOT_INLINE bool has_outlier(const InputTile<kSide>& tile, Index channels, float energy) {
  if (!(energy < __builtin_inff())) return true;
  const float least = energy / kMaxEnergyRatio;
  // Three windows in a line share a pixel, and a fourth has the next. These nearly always settle
  // it.
  const int top = tile.rows < 3 ? 1 : 2;
  const int left = tile.columns < 3 ? 1 : 2;
  for (int row = top; row <= top + tile.rows / 4; ++row) {
    for (int column = left; column <= left + tile.columns / 4; ++column) {
      if (energy_of(tile.pixels[row][column], channels) < least)
        return has_faint_window(tile, channels, least);
    }
  }
  return false;
}

/// The filters of one input channel, out of G g G'. The first and last rows of G pick the outer
/// taps, and the second and third differ in the sign of the middle one alone.
template <int kSide>
INGOT_INLINE void recover_taps(const float* points, Index point_stride, Vec (&taps)[3][3]) {
  constexpr int kTile = kSide - 2;
  constexpr int kPoints[] = {0, 1, 2, kSide - 1};
  constexpr auto kFirst = static_cast<float>(1 / winograd_g(kTile, 0, 0));
  constexpr auto kMiddle = static_cast<float>(0.5 / winograd_g(kTile, 1, 1));
  Vec half[4][3];
  Vec size{};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const float* row = points + kPoints[i] * kSide * point_stride;
    const Vec plus = load(row + point_stride);
    const Vec minus = load(row + 2 * point_stride);
    half[i][0] = load(row) * kFirst;
    half[i][1] = (plus - minus) * kMiddle;
    half[i][2] = load(row + (kSide - 1) * point_stride);
    if (i == 1 || i == 2) size += abs(plus) + abs(minus);
  }
#pragma GCC unroll 3
  for (int x = 0; x < 3; ++x) {
    taps[0][x] = half[0][x] * kFirst;
    taps[1][x] = (half[1][x] - half[2][x]) * kMiddle;
    taps[2][x] = half[3][x];
  }
  // Any other tap of zero comes out exact, and so lets nothing of an outlier through.
  taps[1][1] = select(abs(taps[1][1]) < size * (0x1p-23F * kMiddle * kMiddle), Vec{}, taps[1][1]);
}

/// Writes `columns` output channels, from `left` on, of each pixel of the tile.
template <int kSide>
[[gnu::noinline]] void convolve_directly(const WinogradConvolution& convolution,
                                         const FilterSource* source, const Corner& corner,
                                         Index left, Index columns, float* pixels,
                                         Index line_stride) {
  constexpr int kTile = kSide - 2;
  const InputTile<kSide> tile = input_tile<kSide>(convolution, corner);
  const Index k = convolution.input_channels;
  const Index point_stride = round_up(convolution.output_channels, kPanelWidth) * k;
  for (Index column = 0; column < columns; column += kLanes) {
    const Index lane = column % kPanelWidth;
    const Index first = (left + column - lane) * k + lane;
    Vec sums[kTile * kTile] = {};
    for (Index channel = 0; channel < k; ++channel) {
      Vec taps[3][3];
      if (source != nullptr) {
        source->read(convolution, channel, left + column, taps);
      } else {
        recover_taps<kSide>(convolution.weight + first + channel * kPanelWidth, point_stride, taps);
      }
#pragma GCC unroll 36
      for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
        const Vec value = broadcast(tile.pixels[pixel / kSide][pixel % kSide][channel]);
#pragma GCC unroll 9
        for (int tap = 0; tap < 9; ++tap) {
          const int y = pixel / kSide - tap / 3;
          const int x = pixel % kSide - tap % 3;
          if (y < 0 || y >= kTile || x < 0 || x >= kTile) continue;
          sums[y * kTile + x] = pinned_fma(value, taps[tap / 3][tap % 3], sums[y * kTile + x]);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kTile * kTile; ++i)
      store(pixels + i / kTile * line_stride + i % kTile * columns + column, sums[i]);
  }
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
