// Packs a matrix that is only known at run time into panels.
#ifndef INGOT_TARGET
#define INGOT_TARGET_SOURCE "cpu/pack.cpp"
#include <ingot/cpu/for_each_target.h>
#else
#include "cpu/multiply.h"

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// Packs one vector's width: `count` columns from `source`, then zeros.
void pack_vector_column(const StridedMatrix& matrix, const float* source, Index count, Vec scale,
                        float* packed) {
  const Index rows = matrix.rows;
  const Index row_stride = matrix.row_stride;
  const Index column_stride = matrix.column_stride;
  Index row = 0;
  if (column_stride == 1) {
    for (; row < rows; ++row) {
      store(packed + row * kPanelWidth, load(source + row * row_stride, count) * scale);
    }
  } else if (row_stride == 1) {
    for (; row + kLanes <= rows; row += kLanes) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] = i < count ? load(source + i * column_stride + row) * scale : Vec{};
      }
      transpose<kLanes / 2>(square, LaneSequence{});
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) store(packed + (row + i) * kPanelWidth, square[i]);
    }
  }
  for (; row < rows; ++row) {
    store(packed + row * kPanelWidth,
          load_strided(source + row * row_stride, column_stride, count) * scale);
  }
}

/// Copies whole panels a row at a time, which reads the source in order.
void pack_whole_panels(const StridedMatrix& matrix, Index panels, Vec scale, float* packed) {
  const Index panel_stride = matrix.rows * kPanelWidth;
  for (Index row = 0; row < matrix.rows; ++row) {
    const float* source = matrix.values + row * matrix.row_stride;
    float* target = packed + row * kPanelWidth;
    for (Index panel = 0; panel < panels; ++panel, source += kPanelWidth, target += panel_stride) {
#pragma GCC unroll 4
      for (Index j = 0; j < kPanelWidth; j += kLanes) store(target + j, load(source + j) * scale);
    }
  }
}

}  // namespace

void pack(const StridedMatrix& matrix, float scale, float* packed) {
  const Index whole = matrix.column_stride == 1 ? matrix.columns / kPanelWidth : 0;
  if (whole > 0) pack_whole_panels(matrix, whole, broadcast(scale), packed);
  const Index end = round_up(matrix.columns, kPanelWidth);
  for (Index column = whole * kPanelWidth; column < end; column += kLanes) {
    float* target = packed + (column - column % kPanelWidth) * matrix.rows + column % kPanelWidth;
    if (column < matrix.columns) {
      pack_vector_column(matrix, matrix.values + column * matrix.column_stride,
                         matrix.columns - column, broadcast(scale), target);
    } else {
      for (Index row = 0; row < matrix.rows; ++row) store(target + row * kPanelWidth, Vec{});
    }
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#endif
