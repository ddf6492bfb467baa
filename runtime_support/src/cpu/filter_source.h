// Lets Winograd's convolution take filters that are not stored in its own form. Included inside
// each target region, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// Some input channels of some panels of output channels.
struct FilterPart {
  Index channel, channels, column, panels;
};

struct FilterSource {
  /// Writes one row of the points of G g G', for a tile of 4: six packed matrices.
  void (*transform)(const WinogradConvolution& convolution, const FilterPart& part, int row,
                    float* points);
  /// Reads the filters of one input channel, for the vector of output channels from `column` on.
  void (*read)(const WinogradConvolution& convolution, Index channel, Index column,
               Vec (&taps)[3][3]);
};

/// As winograd_convolution, for a `weight` that only `source` can read.
void winograd_convolution_from(Context& context, const WinogradConvolution& arguments,
                               const FilterSource* source, Epilogue epilogue);

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
