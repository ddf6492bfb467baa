#include "compiler/aten/narrow_encoder.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

/// How many elements are widened to float32 at a time: 16 MB.
constexpr Index kPieceElements = Index{1} << 22;

/// The value of largest magnitude becomes the least integer, which for 4 bits has no opposite. A
/// value that is not finite turns its neighbours into NaN.
float scale_of(std::span<const float> values, Precision precision) {
  float extreme = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) return std::numeric_limits<float>::quiet_NaN();
    if (std::abs(value) > std::abs(extreme)) extreme = value;
  }
  return extreme / (precision == Precision::kInt4 ? -8.0F : -127.0F);
}

int quantize(float value, float scale, float least, float greatest) {
  if (scale == 0 || std::isnan(scale)) return 0;
  return static_cast<int>(std::clamp(std::nearbyint(value / scale), least, greatest));
}

/// Writes a row's scales or its integers, as the weight's encoding says.
void encode_row(const Weight& weight, std::span<const float> row, std::byte* encoded) {
  const bool is_int4 = weight.precision == Precision::kInt4;
  const std::size_t group = is_int4 ? kInt4RowGroup : row.size();
  for (std::size_t start = 0; start < row.size(); start += group) {
    const std::size_t end = std::min(start + group, row.size());
    const float scale = scale_of(row.subspan(start, end - start), weight.precision);
    if (weight.encoding == Encoding::kRowScales) {
      reinterpret_cast<float*>(encoded)[start / group] = scale;
      continue;
    }
    for (std::size_t k = start; k < end; ++k) {
      if (is_int4) {
        const auto half = static_cast<std::byte>(quantize(row[k], scale, -8, 7) + 8);
        encoded[k / 2] = k % 2 == 0 ? half : encoded[k / 2] | half << 4;
      } else {
        encoded[k] = static_cast<std::byte>(quantize(row[k], scale, -127, 127));
      }
    }
  }
}

void encode_rows(const Weight& weight, const at::Tensor& matrix, std::byte* encoded,
                 Executor& threads) {
  const Index row_bytes = weight.buffer->bytes().hint() / weight.rows;
  const Index step = ingot::ceil_div(kPieceElements, weight.columns);
  for (Index first = 0; first < weight.rows; first += step) {
    const at::Tensor piece = matrix.slice(0, first, first + step).to(c10::kFloat).contiguous();
    const std::span values(piece.const_data_ptr<float>(), piece.numel());
    threads.run(piece.size(0), [&](Index row, int /*thread*/) {
      encode_row(weight, values.subspan(row * weight.columns, weight.columns),
                 encoded + (first + row) * row_bytes);
    });
  }
}

/// Float16 has neither the largest nor the smallest numbers of a wider type.
void require_float16_range(const Weight& weight, const at::Tensor& matrices) {
  constexpr double kOverflow = 65520, kCoarse = 0x1p-17;  // Below that, fewer than 8 bits are left.
  if (matrices.scalar_type() == c10::kHalf || matrices.numel() == 0) return;
  double largest = 0;
  const Index step = ingot::ceil_div(kPieceElements, matrices.size(0) * matrices.size(1));
  for (Index first = 0; first < matrices.size(2); first += step) {
    const at::Tensor piece = matrices.slice(2, first, first + step);
    largest = std::max(largest, piece.abs().nan_to_num_(0, 0).max().item<double>());
  }
  if (largest == 0 || (largest >= kCoarse && largest < kOverflow)) return;
  throw UserError(fmt::format(
      "the weights from {} reach {:.3g}, which is out of the range of fp16; give their layer to "
      "--keep, or choose bf16",
      stored_sources(*weight.source).front()->name, largest));
}

}  // namespace

void encode_levels(const at::Tensor& given, const at::Tensor& zero_points, std::byte* encoded) {
  // Unsigned levels count 128 less.
  const at::Tensor matrices =
      given.scalar_type() == c10::kByte ? given.bitwise_xor(128).view(c10::kChar) : given;
  const Index k = matrices.size(1), n = matrices.size(2);
  const at::Tensor dense_zero_points = zero_points.contiguous();
  for (Index i = 0; i < matrices.size(0); ++i) {
    encode_quantized(
        {matrices[i].const_data_ptr<std::int8_t>(), k, n, matrices.stride(1), matrices.stride(2)},
        dense_zero_points.const_data_ptr<std::int32_t>() + i * n,
        encoded + i * narrow_bytes(NarrowType::kInt8, k, n));
  }
}

void encode_small_levels(const at::Tensor& matrices, const std::string& name, std::byte* encoded) {
  const at::Tensor codes =
      matrices.scalar_type() == c10::kByte ? matrices.view(c10::kChar) : matrices.add(8);
  if (codes.min().item<int>() < 0 || codes.max().item<int>() > 15)
    throw UserError(name + " has 4-bit integers in the archive, but here it has larger ones");
  const Index k = codes.size(1), n = codes.size(2);
  for (Index i = 0; i < codes.size(0); ++i) {
    encode_nibbles({codes[i].const_data_ptr<std::int8_t>(), k, n, codes.stride(1), codes.stride(2)},
                   encoded + i * nibble_bytes(k, n));
  }
}

void NarrowEncoder::encode(const Weight& weight, const at::Tensor& matrices, std::byte* encoded,
                           const float* feedback) {
  if (!threads_) threads_.emplace(default_thread_count());
  if (weight.encoding != Encoding::kPanels)
    return encode_rows(weight, matrices[0], encoded, *threads_);
  if (weight.precision == Precision::kFloat16) require_float16_range(weight, matrices);
  const Index bytes = narrow_bytes(narrow_type(weight.precision), weight.rows, weight.columns);
  for (Index matrix = 0; matrix < weight.matrices; ++matrix)
    encode_panels(weight.precision, matrices[matrix], encoded + matrix * bytes, feedback);
}

void NarrowEncoder::encode_panels(Precision precision, const at::Tensor& matrix, std::byte* encoded,
                                  const float* feedback) {
  const NarrowType type = narrow_type(precision);
  const Index k = matrix.size(0),
              step = ingot::round_up(ingot::ceil_div(kPieceElements, k), kPanelWidth);
  for (Index first = 0; first < matrix.size(1); first += step) {
    const at::Tensor piece = matrix.slice(1, first, first + step).to(c10::kFloat);
    const MatrixView<float> whole{piece.const_data_ptr<float>(), k, piece.size(1), piece.stride(0),
                                  piece.stride(1)};
    threads_->run(ingot::ceil_div(whole.n, kPanelWidth), [&](Index panel, int /*thread*/) {
      const Index column = panel * kPanelWidth;
      MatrixView<float> part = whole;
      part.values += column * whole.n_stride;
      part.n = std::min(kPanelWidth, whole.n - column);
      encode_narrow(type, part, encoded + narrow_bytes(type, k, first + column), feedback);
    });
  }
}

}  // namespace ingot::compiler
