// Small matrices with one in each lane. Included inside each target region, so it has no guard.

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace small_matrix_detail {

// Both precisions' functions, as overloads.
using float64::abs;
using float64::broadcast;
using float64::fma;
using float64::from_bits;
using float64::load;
using float64::reduce_sum;
using float64::sqrt;
using float64::store;
using float64::to_bits;
using INGOT_TARGET_NAMESPACE::abs;
using INGOT_TARGET_NAMESPACE::broadcast;
using INGOT_TARGET_NAMESPACE::fma;
using INGOT_TARGET_NAMESPACE::from_bits;
using INGOT_TARGET_NAMESPACE::load;
using INGOT_TARGET_NAMESPACE::reduce_sum;
using INGOT_TARGET_NAMESPACE::sqrt;
using INGOT_TARGET_NAMESPACE::store;
using INGOT_TARGET_NAMESPACE::to_bits;

template <typename Real>
using VectorOf = std::conditional_t<std::is_same_v<Real, float>, Vec, float64::Vec>;

template <typename Real>
constexpr Index kLanesOf = sizeof(Vec) / sizeof(Real);

/// Up to kCount matrices, with a vector for each element.
template <typename Real>
class Interleaved {
 public:
  using Vector = VectorOf<Real>;
  static constexpr int kCount = kLanesOf<Real>;

  /// Spare lanes repeat the last matrix.
  Interleaved(const Real* first, Index count, Index rows, Index columns)
      : count_(count), columns_(columns), elements_(rows * columns) {
    for (Index at = 0; at < elements_; at += kCount) {
      Vector square[kCount];
#pragma GCC unroll 16
      for (int lane = 0; lane < kCount; ++lane)
        square[lane] = load(first + min(lane, count - 1) * elements_ + at, elements_ - at);
      transpose<kCount / 2>(square, std::make_integer_sequence<int, kCount>{});
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) values_[at + i] = square[i];
    }
  }

  /// With elements that are yet to be set.
  Interleaved(Index count, Index rows, Index columns)
      : count_(count), columns_(columns), elements_(rows * columns) {
    for (Index at = elements_; at < round_up(elements_, kCount); ++at) values_[at] = Vector{};
  }

  void write(Real* first) const {
    for (Index at = 0; at < elements_; at += kCount) {
      Vector square[kCount];
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) square[i] = values_[at + i];
      transpose<kCount / 2>(square, std::make_integer_sequence<int, kCount>{});
#pragma GCC unroll 16
      for (int lane = 0; lane < kCount; ++lane) {
        if (lane < count_) store(first + lane * elements_ + at, square[lane], elements_ - at);
      }
    }
  }

  void write_numbers(Vector numbers, std::int32_t* first, Index stride) const {
    for (Index lane = 0; lane < count_; ++lane)
      first[lane * stride] = static_cast<std::int32_t>(numbers[lane]);
  }

  Vector* operator[](Index row) { return values_ + row * columns_; }

 private:
  Vector values_[kMaxSmallMatrixSize * kMaxSmallMatrixSize];
  Index count_, columns_, elements_;
};

}  // namespace small_matrix_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
