#include "compiler/weights/decode.h"

#include <ingot/cpu/winograd_matrices.h>
#include <ingot/narrow_weights.h>

#include <ingot/cpu/kernel_arguments.h>
#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/precision.h"
#include "compiler/lowering/weight_table.h"

namespace ingot::compiler {
namespace {

using Data = std::span<const std::byte>;
using Elements = std::vector<std::byte>;

bool is_winograd(const Weight& weight) {
  return weight.encoding == Encoding::kWinograd2 || weight.encoding == Encoding::kWinograd4;
}

std::int64_t encoded_bytes(const Weight& weight, Encoding encoding, DType dtype) {
  if (encoding == Encoding::kDense)
    return element_count({weight.sizes.begin(), weight.sizes.end()}).hint() * size_of(dtype);
  const Packing packing{encoding, weight.matrices, weight.rows, weight.columns, weight.precision};
  return element_count(packing.shape()).hint() * size_of(packing.dtype(dtype));
}

bool is_consistent(const TableEntry& entry, Data scales) {
  const Weight& weight = entry.weight;
  if (weight.encoding != Encoding::kDense) {
    std::int64_t left = element_count({weight.sizes.begin(), weight.sizes.end()}).hint();
    for (const std::int64_t extent : {weight.matrices, weight.rows, weight.columns}) {
      if (extent <= 0 || left % extent != 0) return false;
      left /= extent;
    }
    if (left != 1) return false;
  }
  if (is_winograd(weight) &&
      (weight.matrices != 9 || entry.dtype != DType::kFloat32 || is_narrow(weight.precision)))
    return false;
  if (weight.encoding == Encoding::kIntegerRows &&
      (weight.matrices != 1 || !is_integer(weight.precision) ||
       std::ssize(scales) != encoded_bytes(weight, Encoding::kRowScales, entry.dtype)))
    return false;
  return entry.bytes == encoded_bytes(weight, weight.encoding, entry.dtype);
}

Elements as_elements(const std::vector<float>& values) {
  const Data bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

Elements unpack_panels(const Weight& weight, Index matrices, Index element_bytes,
                       const std::byte* next) {
  Elements elements(matrices * weight.rows * weight.columns * element_bytes);
  for (Index matrix = 0; matrix < matrices; ++matrix) {
    for (Index column = 0; column < weight.columns; column += kPanelWidth) {
      const Index width = std::min(kPanelWidth, weight.columns - column);
      for (Index row = 0; row < weight.rows; ++row, next += kPanelWidth * element_bytes) {
        const Index place = (matrix * weight.rows + row) * weight.columns + column;
        std::memcpy(&elements[place * element_bytes], next, width * element_bytes);
      }
    }
  }
  return elements;
}

/// A left inverse of G. The outer taps are stored as they are, and the points on either side of
/// zero differ by the middle one.
std::array<std::array<double, 6>, 3> inverse_of_g(int tile) {
  std::array<std::array<double, 6>, 3> inverse = {};
  inverse[0][0] = 1 / winograd_g(tile, 0, 0);
  inverse[1][1] = 0.5 / winograd_g(tile, 1, 1);
  inverse[1][2] = 0.5 / winograd_g(tile, 2, 1);
  inverse[2][tile + 1] = 1;
  return inverse;
}

std::vector<float> recover_filters(const Weight& weight, Data data) {
  const int tile = weight.encoding == Encoding::kWinograd2 ? 2 : 4, side = tile + 2;
  const Elements unpacked = unpack_panels(weight, Index{side} * side, sizeof(float), data.data());
  const auto* points = reinterpret_cast<const float*>(unpacked.data());
  const auto inverse = inverse_of_g(tile);
  const Index count = weight.rows * weight.columns;
  std::vector<float> filters;
  for (int tap = 0; tap < 9; ++tap) {
    std::vector<double> sums(count);
    for (int point = 0; point < side * side; ++point) {
      const double factor = inverse[tap / 3][point / side] * inverse[tap % 3][point % side];
      for (Index i = 0; factor != 0 && i < count; ++i)
        sums[i] += factor * points[point * count + i];
    }
    filters.insert(filters.end(), sums.begin(), sums.end());
  }
  return filters;
}

std::vector<float> widen_panels(const Weight& weight, Data data) {
  const NarrowType type = narrow_type(weight.precision);
  const Index k = weight.rows, n = weight.columns;
  std::vector<float> values, columns(k * n);
  for (Index matrix = 0; matrix < weight.matrices; ++matrix) {
    decode_narrow(type, &data[matrix * narrow_bytes(type, k, n)], k, n, columns.data());
    for (Index i = 0; i < k * n; ++i) values.push_back(columns[i % n * k + i / n]);
  }
  return values;
}

std::vector<float> widen_rows(const Weight& weight, Data data, const float* scales) {
  const bool is_int4 = weight.precision == Precision::kInt4;
  const Index group = is_int4 ? kInt4RowGroup : weight.columns;
  std::vector<float> values;
  for (Index row = 0; row < weight.rows; ++row) {
    const Data line = data.subspan(row * (data.size() / weight.rows));
    for (Index k = 0; k < weight.columns; ++k) {
      const int level = is_int4 ? std::to_integer<int>(line[k / 2] >> k % 2 * 4) % 16 - 8
                                : std::to_integer<std::int8_t>(line[k]);
      values.push_back(static_cast<float>(level) * scales[k / group]);
    }
    scales += ingot::ceil_div(weight.columns, group);
  }
  return values;
}

}  // namespace

bool is_decodable(const TableEntry& entry) {
  return entry.weight.encoding != Encoding::kRowScales && !is_companion(entry.weight.encoding) &&
         entry.weight.encoding != Encoding::kQuantizedPanels;
}

DType decoded_type(const TableEntry& entry) {
  return is_narrow(entry.weight.precision) && entry.weight.encoding != Encoding::kDense
             ? DType::kFloat32
             : entry.dtype;
}

std::vector<std::byte> decode(const TableEntry& entry, Data data, Data scales) {
  const Weight& weight = entry.weight;
  if (!is_consistent(entry, scales))
    refuse("the file is damaged: the sizes of {} do not fit each other", entry.quoted_name);
  if (data.empty()) return Elements(encoded_bytes(weight, Encoding::kDense, decoded_type(entry)));
  if (weight.encoding == Encoding::kDense) return {data.begin(), data.end()};
  if (is_winograd(weight)) return as_elements(recover_filters(weight, data));
  if (weight.encoding == Encoding::kIntegerRows)
    return as_elements(widen_rows(weight, data, reinterpret_cast<const float*>(scales.data())));
  if (is_narrow(weight.precision)) return as_elements(widen_panels(weight, data));
  return unpack_panels(weight, weight.matrices, size_of(entry.dtype), data.data());
}

}  // namespace ingot::compiler
