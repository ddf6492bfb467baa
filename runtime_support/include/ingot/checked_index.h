// Arithmetic on sizes that a caller or the data chose, and so may overflow.
#ifndef INGOT_CHECKED_INDEX_H
#define INGOT_CHECKED_INDEX_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// An integer that, like NaN, stays invalid through any arithmetic once it has overflowed. It has
/// 64 bits on every target.
class CheckedIndex {
 public:
  static constexpr std::int64_t kOverflow = INT64_MIN;

  constexpr CheckedIndex(std::int64_t value)
      : value_(value) {}  // NOLINT(google-explicit-constructor)

  /// kOverflow if the value is invalid.
  constexpr std::int64_t value() const { return value_; }
  constexpr bool is_valid() const { return value_ != kOverflow; }
  constexpr bool is_index() const { return is_valid() && fits_index(value_); }

  friend constexpr CheckedIndex operator+(CheckedIndex a, CheckedIndex b) {
    std::int64_t sum = 0;
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? kOverflow : unless_invalid(a, b, sum);
  }
  friend constexpr CheckedIndex operator*(CheckedIndex a, CheckedIndex b) {
    std::int64_t product = 0;
    return __builtin_mul_overflow(a.value_, b.value_, &product) ? kOverflow
                                                                : unless_invalid(a, b, product);
  }
  friend constexpr CheckedIndex operator-(CheckedIndex a) { return a * -1; }
  friend constexpr CheckedIndex operator-(CheckedIndex a, CheckedIndex b) { return a + -b; }

  static constexpr std::int64_t unless_invalid(CheckedIndex a, CheckedIndex b,
                                               std::int64_t result) {
    return a.is_valid() && b.is_valid() ? result : kOverflow;
  }

 private:
  std::int64_t value_;
};

constexpr CheckedIndex checked(std::int64_t value) { return value; }

constexpr CheckedIndex min(CheckedIndex a, CheckedIndex b) {
  return CheckedIndex::unless_invalid(a, b, min(a.value(), b.value()));
}
constexpr CheckedIndex max(CheckedIndex a, CheckedIndex b) {
  return CheckedIndex::unless_invalid(a, b, max(a.value(), b.value()));
}
constexpr CheckedIndex floor_div(CheckedIndex a, CheckedIndex b) {
  return a.is_valid() && b.is_valid() ? floor_div(a.value(), b.value()) : CheckedIndex::kOverflow;
}
constexpr CheckedIndex floor_mod(CheckedIndex a, CheckedIndex b) { return a - floor_div(a, b) * b; }

// Generated code uses these where it knows that neither operand is negative.
constexpr CheckedIndex operator/(CheckedIndex a, CheckedIndex b) { return floor_div(a, b); }
constexpr CheckedIndex operator%(CheckedIndex a, CheckedIndex b) { return floor_mod(a, b); }

}  // namespace ingot::INGOT_ABI

#endif
