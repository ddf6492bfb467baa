// Winograd's convolution with 16-bit filters, which are transformed as they are read. Included
// inside each target region, after cpu/narrow_tile.h and cpu/filter_source.h, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// The line of a panel that has the first tap of `channel`, which is even.
INGOT_INLINE const std::byte* filter_line(const WinogradConvolution& c, Index channel,
                                          Index column) {
  return reinterpret_cast<const std::byte*>(c.weight) +
         column / kPanelWidth * kHalfLayout.panel_bytes(9 * c.input_channels) +
         channel / 2 * kLineBytes;
}

template <typename Arithmetic>
void read_half_filters(const WinogradConvolution& c, Index channel, Index column,
                       Vec (&taps)[3][3]) {
  for (int tap = 0; tap < 9; ++tap) {
    taps[tap / 3][tap % 3] = Arithmetic::right(
        filter_line(c, tap * c.input_channels + channel, column),
        static_cast<int>(column % kPanelWidth / kLanes), static_cast<int>(channel % 2));
  }
}

/// Element [kRow] of G g.
template <int kRow>
INGOT_INLINE Vec filter_point(Vec first, Vec middle, Vec last) {
  constexpr auto kFirst = static_cast<float>(winograd_g(4, kRow, 0));
  constexpr auto kMiddle = static_cast<float>(winograd_g(4, kRow, 1));
  constexpr auto kLast = static_cast<float>(winograd_g(4, kRow, 2));
  if constexpr (kRow == 0) return first * kFirst;
  if constexpr (kRow == 5) return last;
  return fma(middle, broadcast(kMiddle), fma(last, broadcast(kLast), first * kFirst));
}

template <typename Arithmetic, int kRow>
void transform_half_row(const WinogradConvolution& c, const FilterPart& part, float* points) {
  const Index tap_bytes = c.input_channels / 2 * kLineBytes;
  const Index matrix = part.panels * part.channels * kPanelWidth;
  for (Index panel = 0; panel < part.panels; ++panel) {
    const std::byte* line = filter_line(c, part.channel, part.column + panel * kPanelWidth);
    for (Index pair = 0; pair < part.channels / 2; ++pair, line += kLineBytes) {
      // The rows share the fetching of the next part.
#pragma GCC unroll 2
      for (int tap = kRow; tap < 9; tap += 6) {
        prefetch_line(reinterpret_cast<std::uintptr_t>(line) + tap * tap_bytes +
                      part.channels / 2 * kLineBytes);
      }
#pragma GCC unroll 8
      for (int j = 0; j < 2 * kVectorsPerPanel; ++j, points += kLanes) {
        Vec g[3];
#pragma GCC unroll 3
        for (int x = 0; x < 3; ++x) {
          const std::byte* taps = line + x * tap_bytes;
          const int vector = j % kVectorsPerPanel, odd = j / kVectorsPerPanel;
          g[x] = filter_point<kRow>(
              kRow == 5 ? Vec{} : Arithmetic::right(taps, vector, odd),
              kRow % 5 == 0 ? Vec{} : Arithmetic::right(taps + 3 * tap_bytes, vector, odd),
              kRow == 0 ? Vec{} : Arithmetic::right(taps + 6 * tap_bytes, vector, odd));
        }
        store(points, filter_point<0>(g[0], g[1], g[2]));
        store(points + matrix, filter_point<1>(g[0], g[1], g[2]));
        store(points + 2 * matrix, filter_point<2>(g[0], g[1], g[2]));
        store(points + 3 * matrix, filter_point<3>(g[0], g[1], g[2]));
        store(points + 4 * matrix, filter_point<4>(g[0], g[1], g[2]));
        store(points + 5 * matrix, g[2]);
      }
    }
  }
}

template <typename Arithmetic>
void transform_half_filters(const WinogradConvolution& c, const FilterPart& part, int row,
                            float* points) {
  static constexpr void (*kRows[])(const WinogradConvolution&, const FilterPart&, float*) = {
      transform_half_row<Arithmetic, 0>, transform_half_row<Arithmetic, 1>,
      transform_half_row<Arithmetic, 2>, transform_half_row<Arithmetic, 3>,
      transform_half_row<Arithmetic, 4>, transform_half_row<Arithmetic, 5>};
  kRows[row](c, part, points);
}

/// Returns false, having done nothing, unless that beats a direct kernel which is `speed` times as
/// fast as float32's.
template <typename Arithmetic>
bool try_half_winograd(Context& context, const NarrowConvolution& c, Index speed,
                       Epilogue epilogue) {
  // In multiply-adds for each filter. Transforming one takes as long as 80.
  const Index tiles = ceil_div(c.height.output, 4) * ceil_div(c.width.output, 4);
  if (!suits_narrow_winograd(c) || c.input_channels % 2 != 0 ||
      c.input_channels > kMaxWinogradChannels ||
      (tiles * 42 + 80) * speed > 9 * c.height.output * c.width.output)
    return false;
  constexpr FilterSource kSource{transform_half_filters<Arithmetic>, read_half_filters<Arithmetic>};
  winograd_convolution_from(context,
                            {c.batch, c.input_channels, c.output_channels, c.height, c.width, 4,
                             c.input, static_cast<const float*>(c.weight)},
                            &kSource, epilogue);
  return true;
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
