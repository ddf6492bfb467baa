#include "compiler/analysis/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace ingot::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
T read(const HostTensor& tensor, std::size_t index) {
  T value;
  std::memcpy(&value, tensor.bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

/// An element of a real tensor, or a part of a complex one. The type holds any 64-bit integer.
long double number_at(const HostTensor& tensor, std::size_t index) {
  switch (real_type(tensor.dtype)) {
    case DType::kBool:
    case DType::kUInt8:
      return read<std::uint8_t>(tensor, index);
    case DType::kInt8:
      return read<std::int8_t>(tensor, index);
    case DType::kInt16:
      return read<std::int16_t>(tensor, index);
    case DType::kInt32:
      return read<std::int32_t>(tensor, index);
    case DType::kInt64:
      return read<std::int64_t>(tensor, index);
    case DType::kUInt16:
      return read<std::uint16_t>(tensor, index);
    case DType::kUInt32:
      return read<std::uint32_t>(tensor, index);
    case DType::kUInt64:
      return read<std::uint64_t>(tensor, index);
    case DType::kFloat16:
      return read<_Float16>(tensor, index);
    case DType::kBFloat16:
      return std::bit_cast<float>(read<std::uint16_t>(tensor, index) << 16);
    case DType::kFloat32:
      return read<float>(tensor, index);
    default:
      return read<double>(tensor, index);
  }
}

/// The largest magnitude, leaving out the huge values that masks use.
double magnitude_of(const HostTensor& tensor, std::size_t count) {
  constexpr double kNegativeMask = -0.99e9;  // What bfloat16 makes of -1e9 is below this.
  const double mask = tensor.dtype == DType::kFloat16 ? 65504 : 1e30;
  double largest = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double number = number_at(tensor, index);
    if (std::abs(number) < mask && number > kNegativeMask)
      largest = std::max(largest, std::abs(number));
  }
  return largest;
}

double allowed_error(DType dtype, double tolerance) {
  switch (dtype) {
    // Eager rounds after each operator, and a fused loop only after its last.
    case DType::kFloat16:
      return std::max(tolerance, 4 * 0x1p-10);
    case DType::kBFloat16:
      return std::max(tolerance, 4 * 0x1p-7);
    case DType::kFloat32:
      return tolerance;
    case DType::kFloat64:
      return tolerance * 1e-6;
    default:
      return 0;
  }
}

double error_of(long double actual, long double reference, double magnitude) {
  if (actual == reference || (std::isnan(actual) && std::isnan(reference))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(reference)) return kInfinity;
  return std::abs(actual - reference) / std::max<long double>(magnitude, std::abs(reference));
}

std::string describe_number(const HostTensor& tensor, std::size_t index) {
  const long double number = number_at(tensor, index);
  if (real_type(tensor.dtype) == DType::kFloat64) return fmt::to_string(double(number));
  return is_integer(tensor.dtype) ? fmt::format("{:.0f}", number) : fmt::to_string(float(number));
}

std::string describe_place(const HostTensor& tensor, std::size_t index) {
  std::string_view part;
  if (is_complex(tensor.dtype)) {
    part = index % 2 == 0 ? "the real part of " : "the imaginary part of ";
    index /= 2;
  }
  std::vector<std::int64_t> position(tensor.shape.size());
  for (std::size_t axis = position.size(); axis-- > 0; index /= tensor.shape[axis]) {
    position[axis] = index % tensor.shape[axis];
  }
  return fmt::format("{}element {}", part, position);
}

}  // namespace

Comparison compare(const HostTensor& actual, const HostTensor& reference, double tolerance) {
  if (actual.dtype != reference.dtype || actual.shape != reference.shape) {
    return {kInfinity, fmt::format("it is {}{}, but should be {}{}", name_of(actual.dtype),
                                   actual.shape, name_of(reference.dtype), reference.shape)};
  }
  if (actual.bytes == reference.bytes) return {};

  const DType dtype = real_type(reference.dtype);
  const std::size_t count = reference.bytes.size() / size_of(dtype);
  const double magnitude = magnitude_of(reference, count);
  Comparison comparison;
  std::size_t worst = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double error = error_of(number_at(actual, index), number_at(reference, index), magnitude);
    if (error > comparison.error) {
      comparison.error = error;
      worst = index;
    }
  }
  if (comparison.error > allowed_error(dtype, tolerance)) {
    comparison.mismatch =
        fmt::format("{} is {}, but should be {}", describe_place(reference, worst),
                    describe_number(actual, worst), describe_number(reference, worst));
  }
  return comparison;
}

Deviation deviation_of(const HostTensor& actual, const HostTensor& reference) {
  const Comparison comparison = compare(actual, reference, 0);
  if (comparison.error == kInfinity) return {kInfinity, comparison.mismatch};
  const DType dtype = real_type(reference.dtype);
  const std::size_t count = reference.bytes.size() / size_of(dtype);
  if (!is_floating(dtype)) {
    std::size_t differing = 0;
    for (std::size_t index = 0; index < count; ++index)
      differing += number_at(actual, index) != number_at(reference, index) ? 1 : 0;
    return {differing == 0 ? 0 : double(differing) / double(count),
            fmt::format("{} of {} elements differ", differing, count)};
  }
  if (comparison.error == 0) return {0, "exact"};

  // A mask's huge values would drown the rest.
  const double magnitude = magnitude_of(reference, count);
  double difference = 0, actual_norm = 0, reference_norm = 0, product = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double a = number_at(actual, index), r = number_at(reference, index);
    if (!(std::abs(r) <= magnitude)) continue;
    difference += (a - r) * (a - r);
    actual_norm += a * a;
    reference_norm += r * r;
    product += a * r;
  }
  const double error = difference == 0 ? 0 : std::sqrt(difference / reference_norm);
  const double norms = std::sqrt(actual_norm * reference_norm);
  return {error, fmt::format("relative error {:.1e}, cosine {:.5f}, at worst {:.1e} of the largest "
                             "magnitude",
                             error, norms == 0 ? 0 : product / norms, comparison.error)};
}

}  // namespace ingot::compiler
