// Winograd's convolution of bytes, which is exact. Included inside each target region, after
// cpu/narrow_patches.h, so it has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

constexpr int kTilePixels = 36;

/// The 6 x 6 pixels under 4 x 4 of the result.
struct ByteTile {
  Index places[kTilePixels];  ///< The number of each in the input, or -1 in the padding.
  /// Where its channels are, as bytes. These may be read up to the next multiple of 64.
  const std::byte* pixels[kTilePixels];
  std::byte* room;  ///< Five bytes for each of those.
};

/// Sets the pixels of a tile, and returns what one of their units is worth.
using TileReader = FunctionRef<float(ByteTile&)>;

/// An archive's own levels meet weights from encode_quantized, and rotated values those of kInt8.
enum class ByteSource { kSignedLevels, kUnsignedLevels, kRotated };

/// Whether integer_winograd applies, and is the faster here.
bool takes_integer_winograd(const NarrowConvolution& convolution, ByteSource source);

void integer_winograd(Context& context, const NarrowConvolution& convolution, ByteSource source,
                      TileReader read, Epilogue epilogue);

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
