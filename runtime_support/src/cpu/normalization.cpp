// Layer normalization and softmax: statistics of a row, then a map over it.
#ifndef INGOT_TARGET
#include "cpu/blocking.h"
#define INGOT_TARGET_SOURCE "cpu/normalization.cpp"
#include <ingot/cpu/for_each_target.h>
#else

namespace ingot::INGOT_TARGET_NAMESPACE {
namespace {

/// Sums move to double precision this often, so that their error does not grow with the row.
constexpr Index kSumChunk = 128 * kLanes;

/// A longer row reaches the epilogue in pieces.
constexpr Index kMaxPiece = kScratchFloats / 2;

struct Moments {
  double sum = 0, sum_of_squares = 0;
};

/// The moments of row - center. Four sums of each kind hide the latency of addition.
template <bool kSquares>
INGOT_INLINE Moments moments(const float* row, Index columns, float center) {
  Moments total;
  for (Index j = 0; j < columns;) {
    const Index end = min(j + kSumChunk, columns);
    Vec sums[4] = {};
    Vec squares[4] = {};
    for (; j + 4 * kLanes <= end; j += 4 * kLanes) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Vec x = load(row + j + i * kLanes) - center;
        sums[i] += x;
        if (kSquares) squares[i] = fma(x, x, squares[i]);
      }
    }
    for (; j < end; j += kLanes) {
      const Vec x = select(first_lanes(end - j), load(row + j, end - j) - center, Vec{});
      sums[0] += x;
      if (kSquares) squares[0] = fma(x, x, squares[0]);
    }
    total.sum += reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (!kSquares) continue;
    total.sum_of_squares += reduce_sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
  }
  return total;
}

/// What a row maps to: (x - center) * scale + offset, or that of e^(x - center).
struct RowMap {
  float center, scale, offset;
};

/// The second pass measures the error of the first mean too, which matters when the mean is large.
RowMap layer_norm_map(const float* row, Index columns, float epsilon) {
  const double share = 1.0 / static_cast<double>(columns);
  const auto center = static_cast<float>(moments<false>(row, columns, 0).sum * share);
  const Moments centered = moments<true>(row, columns, center);
  const double residue = centered.sum * share;
  const auto variance = static_cast<float>(centered.sum_of_squares * share - residue * residue);
  const float scale = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + epsilon);
  return {center, scale, static_cast<float>(-residue) * scale};
}

void apply_affine(const float* row, Index columns, RowMap map, float* result) {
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
  return reduce_maximum(clamp_min(even, odd));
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

/// The two halves of a row kernel. Each gets input and the place for its result.
struct RowKernel {
  FunctionRef<RowMap(const float* row, float* result)> measure;
  FunctionRef<void(const float* piece, Index columns, RowMap map, float* result)> apply;
  Index cost_per_element;
};

/// A row is measured whole before any of it reaches the epilogue, which may then overwrite it.
template <typename Arguments>
void map_rows(Context& context, const Arguments& input, const RowKernel& kernel,
              Epilogue epilogue) {
  const Index columns = input.columns;
  if (columns == 0) return;
  const Index stride = round_up(min(columns, kMaxPiece), kPanelWidth);
  const Index block_rows = max(kSmallBlockFloats / stride, 1);
  const auto map_range = [&](Index begin, Index end, int thread) {
    float* scratch = context.scratch(thread);
    for (Index first = begin; first < end; first += block_rows) {
      Block block{scratch, stride, first, min(first + block_rows, end), 0, 0};
      // Measuring all the rows first lets their long dependency chains overlap.
      RowMap maps[kSmallBlockFloats / kPanelWidth];
      const Index rows = block.row_end - first;
      const float* values = input.input + first * input.row_stride;
      for (Index i = 0; i < rows; ++i) {
        maps[i] = kernel.measure(values + i * input.row_stride, scratch + i * stride);
      }
      for (; block.column_begin < columns; block.column_begin += kMaxPiece) {
        block.column_end = min(block.column_begin + kMaxPiece, columns);
        for (Index i = 0; i < rows; ++i) {
          kernel.apply(values + i * input.row_stride + block.column_begin,
                       block.column_end - block.column_begin, maps[i], scratch + i * stride);
        }
        epilogue(block);
      }
    }
  };
  parallel_ranges(context, input.rows, columns * kernel.cost_per_element, map_range);
}

}  // namespace

void layer_norm(Context& context, const LayerNorm& arguments, Epilogue epilogue) {
  const auto measure = [&](const float* row, float* /*result*/) {
    return layer_norm_map(row, arguments.columns, arguments.epsilon);
  };
  const auto apply = [](const float* piece, Index columns, RowMap map, float* result) {
    apply_affine(piece, columns, map, result);
  };
  map_rows(context, arguments, {measure, apply, 4}, epilogue);
}

void softmax(Context& context, const Softmax& arguments, Epilogue epilogue) {
  const auto measure = [&](const float* row, float* result) {
    return softmax_map(row, arguments.columns, arguments.logarithm, result);
  };
  const auto apply = [&](const float* piece, Index columns, RowMap map, float* result) {
    if (arguments.logarithm) {
      apply_affine(piece, columns, map, result);
      return;
    }
    if (arguments.columns > kMaxPiece) exponentiate(piece, columns, map.center, result);
    for (Index j = 0; j < columns; j += kLanes) store(result + j, load(result + j) * map.scale);
  };
  map_rows(context, arguments, {measure, apply, 12}, epilogue);
}

}  // namespace ingot::INGOT_TARGET_NAMESPACE
#endif
