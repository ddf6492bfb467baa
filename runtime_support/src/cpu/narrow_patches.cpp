// Lists the runs of input under each output pixel.
#include "cpu/narrow_patches.h"

#include <algorithm>

namespace ingot::INGOT_ABI {
namespace {

/// Where a patch's first tap lies in an image, perhaps in its padding.
struct PatchCorner {
  Index z = 0, y = 0, x = 0;
};

/// One pass of a patch. It consists of segments that are contiguous but for padding: taps, or
/// whole kernel rows if there is one group and no dilation along them.
class PatchRuns {
 public:
  PatchRuns(const NarrowConvolution& convolution, const PackRequest& request)
      : convolution_(convolution), length_(request.length) {
    const Index channels = convolution.input_channels / convolution.groups;
    const bool contiguous = convolution.groups == 1 && convolution.width.dilation == 1;
    taps_ = contiguous ? convolution.width.kernel : 1;
    segment_length_ = max(taps_ * channels, 1);
    first_channel_ = request.batch * channels;
    skipped_ = request.depth % segment_length_;
    const Index tap = request.depth / segment_length_ * taps_;
    const Index kernel_row = floor_div(tap, convolution.width.kernel);
    first_tap_ = {floor_div(kernel_row, convolution.height.kernel),
                  floor_mod(kernel_row, convolution.height.kernel),
                  floor_mod(tap, convolution.width.kernel)};
  }

  /// Offsets count from the start of the image.
  RowRuns list(PatchCorner corner, RowRun* runs) const {
    const NarrowConvolution& c = convolution_;
    const Index line_length = c.width.input * c.input_channels;
    Index count = 0;
    const auto add = [&](Index offset, Index length) {
      if (length > 0) runs[count++] = {offset, length};
    };
    PatchCorner tap = first_tap_;
    for (Index done = 0, skipped = skipped_; done < length_; skipped = 0) {
      const Index length = min(segment_length_ - skipped, length_ - done);
      const Index z = corner.z + tap.z * c.depth.dilation;
      const Index y = corner.y + tap.y * c.height.dilation;
      const Index start =
          (corner.x + tap.x * c.width.dilation) * c.input_channels + first_channel_ + skipped;
      const bool has_line = z >= 0 && z < c.depth.input && y >= 0 && y < c.height.input;
      const Index begin = has_line ? std::clamp<Index>(-start, 0, length) : length;
      const Index end = std::clamp(line_length - start, begin, length);
      add(RowRun::kPadding, begin);
      add((z * c.height.input + y) * line_length + start + begin, end - begin);
      add(RowRun::kPadding, length - end);
      done += length;
      tap.x += taps_;
      if (tap.x < c.width.kernel) continue;
      tap.x = 0;
      if (++tap.y < c.height.kernel) continue;
      tap.y = 0;
      ++tap.z;
    }
    return {runs, count};
  }

 private:
  const NarrowConvolution& convolution_;
  Index length_;
  Index taps_ = 1, segment_length_ = 1, first_channel_ = 0, skipped_ = 0;
  PatchCorner first_tap_;
};

bool has_no_padding(const Window& window, Index corner) {
  return corner >= 0 && corner + (window.kernel - 1) * window.dilation < window.input;
}

}  // namespace

NarrowProduct product_of(const NarrowConvolution& convolution) {
  const NarrowConvolution& c = convolution;
  NarrowProduct product;
  product.m = c.batch * c.depth.output * c.height.output * c.width.output;
  product.n = c.output_channels / c.groups;
  product.k = c.depth.kernel * c.height.kernel * c.width.kernel * (c.input_channels / c.groups);
  product.inner_batches = c.groups;
  product.b = c.weight;
  product.b_inner_stride = 1;
  product.side_by_side = true;
  product.destination = c.destination;
  return product;
}

bool suits_narrow_winograd(const NarrowConvolution& convolution) {
  const NarrowConvolution& c = convolution;
  const auto is_plain = [](const Window& window) {
    return window.kernel == 3 && window.stride == 1 && window.dilation == 1;
  };
  return c.allows_winograd && c.groups == 1 && is_plain(c.height) && is_plain(c.width) &&
         c.depth.input == 1 && c.depth.output == 1 && c.depth.kernel == 1 && c.depth.padding == 0 &&
         min(c.input_channels, c.output_channels) >= 16;
}

void for_each_patch(const NarrowConvolution& convolution, const PackRequest& request,
                    FunctionRef<void(const Patches&)> visit) {
  const Window& depth = convolution.depth;
  const Window& height = convolution.height;
  const Window& width = convolution.width;
  const PatchRuns patch(convolution, request);
  auto* memory = reinterpret_cast<RowRun*>(request.workspace);
  // Patches without padding differ only in their origin.
  const RowRuns whole = patch.list({}, memory + kMaxRowRuns);
  const Index step = width.stride * convolution.input_channels;
  if (is_pointwise(depth) && is_pointwise(height) && is_pointwise(width))
    return visit({0, request.rows, request.first_row * step, step, whole});
  const Index last_corner = width.input - 1 - (width.kernel - 1) * width.dilation;
  for (Index row = 0; row < request.rows;) {
    const Index line = (request.first_row + row) / width.output;
    const Index plane = line / height.output;
    const Index image = plane / depth.output * depth.input * height.input;
    PatchCorner corner{plane % depth.output * depth.stride - depth.padding,
                       line % height.output * height.stride - height.padding,
                       (request.first_row + row) % width.output * width.stride - width.padding};
    const bool inner_line = has_no_padding(depth, corner.z) && has_no_padding(height, corner.y);
    const Index line_start = (image + corner.z * height.input + corner.y) * width.input;
    const Index end = min((line + 1) * width.output - request.first_row, request.rows);
    while (row < end) {
      Index rows = 1;
      if (inner_line && has_no_padding(width, corner.x)) {
        rows = min((last_corner - corner.x) / width.stride + 1, end - row);
        visit({row, rows, (line_start + corner.x) * convolution.input_channels, step, whole});
      } else {
        visit({row, 1, image * width.input * convolution.input_channels, 0,
               patch.list(corner, memory)});
      }
      row += rows;
      corner.x += rows * width.stride;
    }
  }
}

void run_narrow_convolution(Context& context, const NarrowFormat& format,
                            const NarrowConvolution& convolution, Epilogue epilogue) {
  const auto pack = [&](const PackRequest& request) {
    for_each_patch(convolution, request, [&](const Patches& patches) {
      for (Index i = 0; i < patches.rows; ++i) {
        format.pack_row(format, convolution.input + patches.origin + i * patches.step, patches.runs,
                        request.packed + (patches.first_row + i) * format.row_bytes);
      }
    });
  };
  multiply_narrow(context, format, product_of(convolution), pack, epilogue);
}

}  // namespace ingot::INGOT_ABI
