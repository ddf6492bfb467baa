#include "numbers.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cmath>

namespace emulator {

std::size_t size_of(Type type) {
  if (type == Type::kInt8) return 1;
  return type == Type::kDouble ? 8 : type == Type::kHalf || type == Type::kBFloat16 ? 2 : 4;
}

double load(Type type, const void* data, std::int64_t index) {
  switch (type) {
    case Type::kHalf:
      return __half2float(static_cast<const __half*>(data)[index]);
    case Type::kBFloat16:
      return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
    case Type::kFloat:
      return static_cast<const float*>(data)[index];
    case Type::kInt8:
      return static_cast<const std::int8_t*>(data)[index];
    case Type::kInt32:
      return static_cast<const std::int32_t*>(data)[index];
    case Type::kTensorFloat:
      return std::bit_cast<float>(static_cast<const std::uint32_t*>(data)[index] & ~0x1fffU);
    default:
      return static_cast<const double*>(data)[index];
  }
}

void store(Type type, void* data, std::int64_t index, double value) {
  switch (type) {
    case Type::kHalf:
      static_cast<__half*>(data)[index] = __float2half(static_cast<float>(value));
      return;
    case Type::kBFloat16:
      static_cast<__nv_bfloat16*>(data)[index] = __float2bfloat16(static_cast<float>(value));
      return;
    case Type::kInt32:
      static_cast<std::int32_t*>(data)[index] =
          std::isnan(value) ? -1 : static_cast<std::int32_t>(value);
      return;
    case Type::kDouble:
      static_cast<double*>(data)[index] = value;
      return;
    default:
      static_cast<float*>(data)[index] = static_cast<float>(value);
  }
}

#ifdef __x86_64__
[[gnu::target_clones("arch=x86-64-v3", "default")]]
#endif
static void add_multiple(double* __restrict sums, double factor, const double* __restrict terms,
                         std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += factor * terms[i];
}

std::vector<double> multiply(const std::vector<double>& left, const std::vector<double>& right,
                             std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  // So many rows of `right` stay in the cache while every row of the product takes them.
  constexpr std::int64_t kBlock = 32;
  std::vector<double> product(rows * columns);
  for (std::int64_t first = 0; first < depth; first += kBlock) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t term = first; term < depth && term < first + kBlock; ++term) {
        add_multiple(&product[row * columns], left[row * depth + term], &right[term * columns],
                     columns);
      }
    }
  }
  return product;
}

}  // namespace emulator
