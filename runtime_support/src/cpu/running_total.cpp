// Runs a vector's worth of lines at once. Rows are transposed for that, a square at a time.
#ifndef INGOT_TARGET
#include <ingot/running_total.h>

#define INGOT_TARGET_SOURCE "cpu/running_total.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::INGOT_ABI {

void running_total(Context& context, const float* input, float* output, Index outer, Index length,
                   Index inner, bool is_product) {
  const auto run = is_product ? &INGOT_FOR_ISA(best_isa(), total_detail::scan_lines<true>)
                              : &INGOT_FOR_ISA(best_isa(), total_detail::scan_lines<false>);
  run(context, input, output, outer, length, inner);
}

}  // namespace ingot::INGOT_ABI
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace total_detail {

template <bool kIsProduct>
class Totals {
 public:
  INGOT_INLINE Totals() : low_(float64::broadcast(kIsProduct ? 1 : 0)), high_(low_) {}

  INGOT_INLINE Vec add(Vec x) { return add(x, std::make_integer_sequence<int, kLanes / 2>{}); }

 private:
  template <int... kLane>
  INGOT_INLINE Vec add(Vec x, std::integer_sequence<int, kLane...> /*half*/) {
    using Half = float __attribute__((vector_size(kLanes * 2)));
    const auto low = __builtin_convertvector(__builtin_shufflevector(x, x, kLane...), float64::Vec);
    const auto high = __builtin_convertvector(
        __builtin_shufflevector(x, x, (kLanes / 2 + kLane)...), float64::Vec);
    low_ = kIsProduct ? low_ * low : low_ + low;
    high_ = kIsProduct ? high_ * high : high_ + high;
    return __builtin_shufflevector(__builtin_convertvector(low_, Half),
                                   __builtin_convertvector(high_, Half), kLane...,
                                   (kLanes / 2 + kLane)...);
  }

  float64::Vec low_, high_;
};

template <bool kIsProduct>
void scan_rows(const float* input, float* output, Index rows, Index length) {
  if (rows < kLanes / 4) {
    for (Index start = 0; start < rows * length; start += length) {
      double total = kIsProduct ? 1 : 0;
      for (Index at = start; at < start + length; ++at) {
        total = kIsProduct ? total * input[at] : total + input[at];
        output[at] = static_cast<float>(total);
      }
    }
    return;
  }
  Totals<kIsProduct> totals;
  for (Index at = 0; at < length; at += kLanes) {
    Vec square[kLanes];
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row)
      square[row] = load(input + min(row, rows - 1) * length + at, length - at);
    transpose<kLanes / 2>(square, LaneSequence{});
#pragma GCC unroll 16
    for (Vec& column : square) column = totals.add(column);
    transpose<kLanes / 2>(square, LaneSequence{});
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) {
      if (row < rows) store(output + row * length + at, square[row], length - at);
    }
  }
}

/// Up to this many neighbouring lines go together, so that whole cache lines are used at once.
constexpr Index kMostLines = 256;

template <bool kIsProduct>
void scan_columns(const float* input, float* output, Index columns, Index length, Index stride) {
  Totals<kIsProduct> totals[kMostLines / kLanes];
  for (Index at = 0; at < length * stride; at += stride) {
    for (Index column = 0; column < columns; column += kLanes) {
      const Vec x = load(input + at + column, columns - column);
      store(output + at + column, totals[column / kLanes].add(x), columns - column);
    }
  }
}

template <bool kIsProduct>
void scan_lines(Context& context, const float* input, float* output, Index outer, Index length,
                Index inner) {
  const Index strips = ceil_div(inner, kMostLines);
  const Index tasks = inner == 1 ? ceil_div(outer, kLanes) : outer * strips;
  parallel_for(context, tasks, 2 * length * max(min(inner, kMostLines), kLanes),
               [&](Index begin, Index end) {
                 for (Index task = begin; task < end; ++task) {
                   if (inner == 1) {
                     const Index start = task * kLanes * length;
                     scan_rows<kIsProduct>(input + start, output + start,
                                           min(outer - task * kLanes, kLanes), length);
                   } else {
                     const Index column = task % strips * kMostLines,
                                 start = task / strips * length * inner + column;
                     scan_columns<kIsProduct>(input + start, output + start,
                                              min(inner - column, kMostLines), length, inner);
                   }
                 }
               });
}

}  // namespace total_detail
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
