// Division by a number that is known only at the launch, for the price of a multiplication.
#ifndef INGOT_CUDA_DIVISOR_H
#define INGOT_CUDA_DIVISOR_H

#include <cuda_runtime.h>
#include <ingot/index.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

/// It and the dividends are below 2^31.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(Index value) : value_(static_cast<int>(value)) {
    while ((Index{1} << shift_) < value) ++shift_;
    const auto excess = static_cast<std::uint64_t>((Index{1} << shift_) - value);
    multiplier_ = static_cast<unsigned>((excess << 32) / static_cast<std::uint64_t>(value) + 1);
  }

  INGOT_HOST_DEVICE int value() const { return value_; }

  /// Leaves the quotient in `number`, and returns the remainder.
  __device__ __forceinline__ int take_from(int& number) const {
    const auto whole = static_cast<unsigned>(number);
    number = static_cast<int>((__umulhi(whole, multiplier_) + whole) >> shift_);
    return static_cast<int>(whole) - number * value_;
  }

 private:
  int value_ = 1;
  unsigned multiplier_ = 1, shift_ = 0;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
