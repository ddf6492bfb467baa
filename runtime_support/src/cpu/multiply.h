// The matrix product under every heavy kernel: one cache-sized pass, on one thread, and the packing
// of its right operand. Included inside each target region, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// The register tile: 8x48 on AVX-512, 6x16 on AVX2, 5x16 on NEON and 2x16 elsewhere. Its sums, one
/// row of B and the broadcast elements of A fill the register file.
constexpr int kTileRows = kLanes == 16 ? 8 : kLanes == 8 ? 6 : kVectorRegisters == 32 ? 5 : 2;
constexpr int kTilePanels = kLanes == 16 ? 3 : 1;

/// c = a b, or c += a b. A row of A is `segments` runs of `length` floats, each found through a
/// table, which is how a convolution reads its input in place.
struct Product {
  Index rows = 0, panels = 0, segments = 1, length = 0;
  const float* const* a = nullptr;  ///< Run s of row i starts at a[s * rows + i].
  const float* b = nullptr;         ///< Packed: [panels][segments * length][kPanelWidth].
  Index panel_stride = 0;
  float* c = nullptr;  ///< Whole panels are written.
  Index c_row_stride = 0;
  /// Whether nobody needs the second half of the last panel, which may then be left unwritten.
  bool ends_in_half_panel = false;
  bool accumulate = false;
  /// Set when B is likely not in cache: where the next product's B starts. Each panel is then
  /// prefetched during the work on the one before.
  const float* next_b = nullptr;
  /// Set in place of that when B stays in cache: as much of this as A has is prefetched.
  const float* next_a = nullptr;
  Destination destination;  ///< If set, each tile first prefetches its own part of this.
};

INGOT_INLINE void set_columns(Product& product, Index columns) {
  product.panels = ceil_div(columns, kPanelWidth);
  product.ends_in_half_panel = product.panels * kPanelWidth - columns >= kPanelWidth / 2;
}

/// Each element is summed in order of depth, so its bits do not depend on the tiling.
void multiply(const Product& product);

/// Vector `index` of a row of packed panels.
INGOT_INLINE Vec load_packed(const float* row, Index panel_stride, int index) {
  return load(row + index / kVectorsPerPanel * panel_stride + index % kVectorsPerPanel * kLanes);
}

/// Fills a table of `count` evenly spaced rows.
INGOT_INLINE void list_rows(const float** table, Index count, const float* first, Index stride) {
#pragma GCC unroll 4
  for (Index row = 0; row < count; ++row) table[row] = first + row * stride;
}

struct StridedMatrix {
  const float* values;
  Index rows, columns, row_stride, column_stride;
};

/// Writes `scale` times `matrix` in the packed layout, with rows * kPanelWidth between panels.
void pack(const StridedMatrix& matrix, float scale, float* packed);

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
