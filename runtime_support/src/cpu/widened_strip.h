// Products with 16-bit weights that the CPU cannot multiply as they are. Included inside each
// target region, after cpu/narrow_tile.h and cpu/multiply.h, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// With fewer rows it is faster to widen the weights in each register tile.
constexpr Index kFewestRowsToWiden = 32;
/// A tile of several panels would need more of them than the workspace holds.
constexpr bool kWidensPanels = kTilePanels == 1;

/// Widens each panel once, for the float32 kernel. The bits are those of multiply_narrow_strip.
template <typename Arithmetic>
void multiply_widened_strip(const NarrowStrip& strip) {
  if (!kWidensPanels || strip.rows < kFewestRowsToWiden)
    return multiply_narrow_strip<Arithmetic>(strip);
  static_assert(Arithmetic::kPassDepth * kPanelWidth * 4 <= kNarrowWorkspaceBytes);
  auto* const widened = reinterpret_cast<float*>(strip.workspace);
  const float* table[kNarrowBlockRows];
  list_rows(table, strip.rows, reinterpret_cast<const float*>(strip.a), Arithmetic::kRowBytes / 4);
  Product product;
  product.rows = strip.rows;
  product.panels = 1;
  product.length = round_up(strip.length, Arithmetic::kLineDepth);
  product.a = table;
  product.b = widened;
  product.c_row_stride = strip.c_row_stride;
  product.accumulate = strip.accumulate;
  for (Index panel = 0; panel < strip.panels; ++panel) {
    const std::byte* const first = strip.b + panel * strip.b_stride;
    const std::byte* line = first;
    for (float* row = widened; row < widened + product.length * kPanelWidth; line += kLineBytes) {
#pragma GCC unroll 8
      for (int j = 0; j < 2 * kVectorsPerPanel; ++j, row += kLanes)
        store(row, Arithmetic::right(line, j % kVectorsPerPanel, j / kVectorsPerPanel));
    }
    product.next_b = panel + 1 < strip.panels
                         ? reinterpret_cast<const float*>(first + strip.b_stride)
                         : reinterpret_cast<const float*>(strip.next_b);
    product.c = strip.c + panel * kPanelWidth;
    if (const Destination& whole = strip.destination; whole.values != nullptr)
      product.destination = {whole.values + panel * kPanelWidth, whole.row_stride};
    multiply(product);
  }
}

constexpr Index kWidenedTileRows = kWidensPanels ? kTileRows : kNarrowTileRows;
static_assert(kWidenedTileRows <= kMostNarrowTileRows);

template <typename Arithmetic>
constexpr NarrowFormat kWidenedFormat{kHalfLayout,           Arithmetic::kPassDepth,
                                      Arithmetic::kRowBytes, kWidenedTileRows,
                                      Arithmetic::pack_row,  multiply_widened_strip<Arithmetic>};

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
