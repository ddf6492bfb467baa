// Layer normalization and softmax: statistics of a row, then a map over it.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/normalization.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// Sums start afresh this often, so that their error hardly grows with the row.
constexpr Index kSumChunk = 128 * kLanes;

constexpr Index kRowGroup = 4;

/// A longer row reaches the epilogue in pieces.
constexpr Index kMaxPiece = kScratchFloats / 2;

/// What a row maps to: (x - center) * scale + offset, or that of e^(x - center).
struct RowMap {
  float center, scale, offset;
};

template <int kRows>
struct Moments {
  float sum[kRows], sum_of_squares[kRows];
};

/// The moments of each row less its center. Several rows at once hide the latency of addition.
template <int kRows, bool kSquares>
INGOT_INLINE Moments<kRows> moments(const float* rows, Index stride, Index columns,
                                    const float (&centers)[kRows]) {
  Moments<kRows> total{};
  for (Index j = 0; j < columns;) {
    const Index end = min(j + kSumChunk, columns);
    Vec sums[kRows] = {};
    Vec squares[kRows] = {};
    for (; j < end; j += kLanes) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        Vec x = load(rows + i * stride + j, end - j) - centers[i];
        if (end - j < kLanes) x = select(first_lanes(end - j), x, Vec{});
        sums[i] += x;
        if (kSquares) squares[i] = fma(x, x, squares[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      total.sum[i] += reduce_sum(sums[i]);
      if (kSquares) total.sum_of_squares[i] += reduce_sum(squares[i]);
    }
  }
  return total;
}

/// The second pass measures the error of the first mean too, which matters when the mean is large.
template <int kRows>
void layer_norm_maps(const LayerNorm& norm, const float* rows, RowMap* maps) {
  const float share = 1 / static_cast<float>(norm.columns);
  float centers[kRows] = {};
  const auto raw = moments<kRows, false>(rows, norm.row_stride, norm.columns, centers);
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) centers[i] = raw.sum[i] * share;
  const auto centered = moments<kRows, true>(rows, norm.row_stride, norm.columns, centers);
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    const float residue = centered.sum[i] * share;
    const float variance = centered.sum_of_squares[i] * share - residue * residue;
    const float scale = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + norm.epsilon);
    maps[i] = {centers[i], scale, -residue * scale};
  }
}

INGOT_INLINE void apply_affine(const float* row, Index columns, RowMap map, float* result) {
#pragma GCC unroll 2
  for (Index j = 0; j < columns; j += kLanes) {
    const Vec x = load(row + j, columns - j) - map.center;
    store(result + j, fma(x, broadcast(map.scale), broadcast(map.offset)));
  }
}

/// A NaN may be passed over: it reaches the result through the sum of exponentials.
float largest(const float* row, Index columns) {
  const Vec lowest = broadcast(-__builtin_inff());
  Vec even = lowest;
  Vec odd = lowest;
  Index j = 0;
  for (; j + 2 * kLanes <= columns; j += 2 * kLanes) {
    even = clamp_min(even, load(row + j));
    odd = clamp_min(odd, load(row + j + kLanes));
  }
  for (; j < columns; j += kLanes) {
    even = clamp_min(even, select(first_lanes(columns - j), load(row + j, columns - j), lowest));
  }
  return fold_lanes<LaneFold::kMaximumOfNumbers>(clamp_min(even, odd));
}

/// Writes e^(x - center) to `result` and returns the sum.
double exponentiate(const float* row, Index columns, float center, float* result) {
  double total = 0;
  for (Index j = 0; j < columns;) {
    const Index end = min(j + kSumChunk, columns);
    Vec sum{};
    for (; j < end; j += kLanes) {
      Vec power = exp(load(row + j, end - j) - center);
      if (end - j < kLanes) power = select(first_lanes(end - j), power, Vec{});
      store(result + j, power);
      sum += power;
    }
    total += reduce_sum(sum);
  }
  return total;
}

/// Leaves the exponentials of the row's last piece in `result`.
RowMap softmax_map(const float* row, Index columns, bool logarithm, float* result) {
  const float center = largest(row, columns);
  double sum = 0;
  for (Index j = 0; j < columns; j += kMaxPiece) {
    sum += exponentiate(row + j, min(columns - j, kMaxPiece), center, result);
  }
  if (logarithm) return {center, 1, -__builtin_logf(static_cast<float>(sum))};
  return {center, 1 / static_cast<float>(sum), 0};
}

void measure(const LayerNorm& norm, const float* rows, Index count, RowMap* maps,
             float* /*results*/, Index /*result_stride*/) {
  Index i = 0;
  for (; i + kRowGroup <= count; i += kRowGroup) {
    layer_norm_maps<kRowGroup>(norm, rows + i * norm.row_stride, maps + i);
  }
  for (; i < count; ++i) layer_norm_maps<1>(norm, rows + i * norm.row_stride, maps + i);
}

void measure(const Softmax& softmax, const float* rows, Index count, RowMap* maps, float* results,
             Index result_stride) {
  for (Index i = 0; i < count; ++i) {
    maps[i] = softmax_map(rows + i * softmax.row_stride, softmax.columns, softmax.logarithm,
                          results + i * result_stride);
  }
}

INGOT_INLINE void apply(const LayerNorm& /*norm*/, const float* piece, Index columns, RowMap map,
                        float* result) {
  apply_affine(piece, columns, map, result);
}

INGOT_INLINE void apply(const Softmax& softmax, const float* piece, Index columns, RowMap map,
                        float* result) {
  if (softmax.logarithm) {
    apply_affine(piece, columns, map, result);
    return;
  }
  if (softmax.columns > kMaxPiece) exponentiate(piece, columns, map.center, result);
  for (Index j = 0; j < columns; j += kLanes) store(result + j, load(result + j) * map.scale);
}

/// A row is measured whole before any of it reaches the epilogue, which may then overwrite it.
template <typename Kernel>
void map_rows(const Kernel& kernel, Index begin, Index end, float* scratch, Epilogue epilogue) {
  const Index columns = kernel.columns;
  const Index stride = round_up(min(columns, kMaxPiece), kPanelWidth);
  const Index groups = kSmallBlockFloats / stride / kRowGroup;
  const Index block_rows = groups > 0 ? groups * kRowGroup : min(kMaxPiece / stride, kRowGroup);
  for (Index first = begin; first < end; first += block_rows) {
    Block block{scratch, stride, first, min(first + block_rows, end), 0, 0};
    RowMap maps[kSmallBlockFloats / kPanelWidth];
    const Index rows = block.row_end - first;
    const float* values = kernel.input + first * kernel.row_stride;
    measure(kernel, values, rows, maps, scratch, stride);
    for (; block.column_begin < columns; block.column_begin += kMaxPiece) {
      block.column_end = min(block.column_begin + kMaxPiece, columns);
      for (Index i = 0; i < rows; ++i) {
        apply(kernel, values + i * kernel.row_stride + block.column_begin,
              block.column_end - block.column_begin, maps[i], scratch + i * stride);
      }
      epilogue(block);
    }
  }
}

template <typename Kernel>
void map_all_rows(Context& context, const Kernel& kernel, Index cost_per_element,
                  Epilogue epilogue) {
  if (kernel.columns == 0) return;
  parallel_ranges(context, kernel.rows, kernel.columns * cost_per_element,
                  [&](Index begin, Index end, int thread) {
                    map_rows(kernel, begin, end, context.scratch(thread), epilogue);
                  });
}

}  // namespace

void layer_norm(Context& context, const LayerNorm& arguments, Epilogue epilogue) {
  map_all_rows(context, arguments, 4, epilogue);
}

void softmax(Context& context, const Softmax& arguments, Epilogue epilogue) {
  map_all_rows(context, arguments, 12, epilogue);
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
