// The tiles of the attention kernel: how they reach shared memory, and their two products.
//
// A block has 8 groups of 16 lanes. A group owns kRows consecutive rows, and each of its lanes four
// columns of every tile of results. Shared memory is read in quads of 16 bytes, for which it serves
// 8 threads at a time. Those are of one group, so they read either the same quad of a left tile, or
// quads of the right tile that lie in different banks.
#ifndef INGOT_CUDA_ATTENTION_TILES_H
#define INGOT_CUDA_ATTENTION_TILES_H

#include <cuda_runtime.h>
#include <ingot/index.h>
#include <ingot/scalar.h>

namespace ingot::INGOT_ABI::cuda::attention_detail {

constexpr int kGroups = 8;
constexpr int kLanes = 16;
constexpr int kThreads = kGroups * kLanes;
/// The keys in a tile, and also the features.
constexpr int kTileSide = 4 * kLanes;

template <typename T>
struct alignas(4 * sizeof(T)) Quad {
  T values[4];
};

/// The spare quad shifts each row by four banks, which lets 8 lanes read down a column.
using TileRow = Quad<float>[kLanes + 1];

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x) % kLanes; }
__device__ __forceinline__ int group() { return static_cast<int>(threadIdx.x) / kLanes; }

template <typename T>
__device__ __forceinline__ Quad<float> widen(const Quad<T>& stored) {
  Quad<float> quad;
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.values[i] = static_cast<float>(stored.values[i]);
  return quad;
}

/// The part of an operand that a tile holds. Whatever is outside the operand becomes zero.
struct TileBounds {
  int rows;
  int first_column, columns;
  bool is_aligned;  ///< Whether every row is whole, aligned quads.
};

/// A group reads consecutive elements of the row at `row_address(row)`.
template <typename T, int kRowsPerGroup, typename RowAddress>
__device__ __forceinline__ void load_tile(TileRow* tile, TileBounds bounds,
                                          RowAddress row_address) {
  const int column = bounds.first_column + 4 * lane();
  if (!bounds.is_aligned) {
#pragma unroll 1
    for (int row = group(); row < kGroups * kRowsPerGroup; row += kGroups) {
      Quad<T> quad = {};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (row < bounds.rows && column + i < bounds.columns) {
          quad.values[i] = row_address(row)[column + i];
        }
      }
      tile[row][lane()] = widen(quad);
    }
    return;
  }
  // All the loads are in flight before anything waits for one.
  Quad<T> quads[kRowsPerGroup] = {};
#pragma unroll
  for (int i = 0; i < kRowsPerGroup; ++i) {
    const int row = group() + kGroups * i;
    if (row < bounds.rows && column < bounds.columns) {
      quads[i] = *reinterpret_cast<const Quad<T>*>(row_address(row) + column);
    }
  }
#pragma unroll
  for (int i = 0; i < kRowsPerGroup; ++i) tile[group() + kGroups * i][lane()] = widen(quads[i]);
}

/// Adds to `scores[i]`, for each j, the product of the group's query i and key `lane + 16 j`.
template <int kRows>
__device__ __forceinline__ void multiply_by_keys(Quad<float> (&scores)[kRows],
                                                 const TileRow* queries, const TileRow* keys,
                                                 int quads) {
#pragma unroll 1  // Any more, and the tall tiles spill registers.
  for (int quad = 0; quad < quads; ++quad) {
    Quad<float> key[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) key[j] = keys[lane() + kLanes * j][quad];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Quad<float> query = queries[group() * kRows + i][quad];
#pragma unroll
      for (int p = 0; p < 4; ++p) {
#pragma unroll
        for (int j = 0; j < 4; ++j) scores[i].values[j] += query.values[p] * key[j].values[p];
      }
    }
  }
}

/// Adds to `sums[i]` the lane's features of the values, weighted for the group's row i. The
/// weights are laid out as the scores were: element j of quad q belongs to key `q + 16 j`.
template <int kRows>
__device__ __forceinline__ void multiply_by_values(Quad<float> (&sums)[kRows],
                                                   const TileRow* weights, const TileRow* values,
                                                   int quads) {
#pragma unroll 1  // Any more, and the tall tiles spill registers.
  for (int quad = 0; quad < quads; ++quad) {
    Quad<float> value[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) value[j] = values[quad + kLanes * j][lane()];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Quad<float> weight = weights[group() * kRows + i][quad];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int p = 0; p < 4; ++p) sums[i].values[p] += weight.values[j] * value[j].values[p];
      }
    }
  }
}

/// Combines `value` over the lanes of a group, each of which gets the result.
template <typename Combine>
__device__ __forceinline__ float across_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

}  // namespace ingot::INGOT_ABI::cuda::attention_detail

#endif
