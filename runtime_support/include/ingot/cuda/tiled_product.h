// The body of a generated kernel that multiplies matrices or convolves on tensor cores, and hands
// each sum to the model's own code. ingot/cuda/tiled_launch.h starts it.
#ifndef INGOT_CUDA_TILED_PRODUCT_H
#define INGOT_CUDA_TILED_PRODUCT_H

#include <ingot/cuda/divisor.h>
#include <ingot/cuda/overlap.h>
#include <ingot/cuda/packet.h>
#include <ingot/cuda/split_floats.h>
#include <ingot/cuda/tile_costs.h>

#include <type_traits>

// The registers of a multiprocessor are to hold three blocks.
#define INGOT_TILED_KERNEL __launch_bounds__(128, 3)

namespace ingot::INGOT_ABI::cuda {

/// One spatial axis of the windows that are the rows of a convolution.
struct TiledAxis {
  Divisor outputs, taps;
  int inputs = 1, stride = 1, padding = 0, dilation = 1;
  int step = 0;       ///< The elements from one input to the next.
  int first_bit = 0;  ///< Each tap of each axis has a bit of its own, among 31.
};

/// For each group, [m, k] times the transpose of [n, k]. The results lie side by side.
template <typename T>
struct TiledProduct {
  Index m = 0;
  int n = 0, k = 0, groups = 1;
  const T* a = nullptr;
  const T* b = nullptr;
  int a_row_stride = 0;  ///< From image to image, if the rows are windows.
  int b_row_stride = 0;
  Divisor channels;   ///< Of a tap, in one group.
  TiledAxis axes[3];  ///< The innermost first.

  Divisor row_tiles, column_tiles;
  /// Several blocks may each take a run of a tile's terms. The last to end adds up their sums.
  Divisor runs;
  int run_length = 0;
  float* sums = nullptr;    ///< [runs, m, groups * n]
  int* arrivals = nullptr;  ///< For each tile; zero before and after.
  /// If set, a library has left the whole product in `sums`; that of a convolution has the type T.
  bool is_computed = false;
};

/// What a block computes: an entry of kTileCosts. Each warp has 32 by 32 results. Where that makes
/// fewer than four warps, several slices of warps take different terms.
template <int kRows_, int kColumns_>
struct Tile {
  static constexpr int kRows = kRows_, kColumns = kColumns_, kThreads = 128;
  static constexpr int kSlices = kThreads * 32 / kRows / kColumns;
  static constexpr TileCost kCost = cost_of_tile(kRows, kColumns);
  static constexpr int kDepthBytes = kCost.depth_bytes, kStages = kCost.stages;
  /// The padding puts the eight rows that a warp reads at once into different banks.
  static constexpr int kRowBytes = kDepthBytes + 16, kSumsPerRow = kColumns + 8;
  static constexpr int kStageBytes = (kRows + kColumns) * kRowBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static_assert(kSlices * kRows * kSumsPerRow * sizeof(float) <= kSharedBytes);
};

/// Where the left operand's rows come from.
enum class Rows { kOfMatrix, kOfWindows };

namespace tiled_detail {

/// A window, or a term of one. A term lies in the input if the window has all of its bits.
struct alignas(8) Place {
  int offset;
  unsigned taps;
};

template <typename T>
__device__ __forceinline__ Place locate_window(const TiledProduct<T>& p, Index row) {
  Place window = {0, 0};
  if (row >= p.m) return window;
  auto rest = static_cast<int>(row);
#pragma unroll
  for (const TiledAxis& axis : p.axes) {
    const int first = axis.outputs.take_from(rest) * axis.stride - axis.padding;
    window.offset += first * axis.step;
#pragma unroll 1
    for (int tap = 0; tap < axis.taps.value(); ++tap) {
      const int position = first + tap * axis.dilation;
      if (position >= 0 && position < axis.inputs) window.taps |= 1U << (axis.first_bit + tap);
    }
  }
  window.offset += rest * p.a_row_stride;
  return window;
}

template <typename T>
__device__ __forceinline__ Place locate_term(const TiledProduct<T>& p, int term) {
  Place place = {p.channels.take_from(term), 0};
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const TiledAxis& axis = p.axes[i];
    const int tap = i == 2 ? term : axis.taps.take_from(term);
    place.offset += tap * axis.dilation * axis.step;
    place.taps |= 1U << ((axis.first_bit + tap) & 31);
  }
  return place;
}

/// One tile and one run of its terms. Operands are copied `kCopyBytes` at a time.
template <typename T, typename Tile, Rows kSource, int kCopyBytes>
class Task {
 public:
  __device__ __forceinline__ Task(const TiledProduct<T>& p, int block) : p_(p) {
    run_ = p.runs.take_from(block);
    tile_ = block;
    first_column_ = p.column_tiles.take_from(block) * Tile::kColumns;
    row_tile_ = p.row_tiles.take_from(block);
    group_ = block;
    rows_ = static_cast<int>(ingot::min(Tile::kRows, p.m - first_row()));
    begin_ = run_ * p.run_length;
    end_ = p.k - begin_ < p.run_length ? p.k : begin_ + p.run_length;
    a_ = p.a + (kSource == Rows::kOfMatrix ? first_row() * p.a_row_stride
                                           : Index{group_} * p.channels.value());
    b_ = p.b + (Index{group_} * p.n + first_column_) * p.b_row_stride;
  }

  /// What needs no result of an earlier kernel.
  __device__ __forceinline__ void prepare() const {
    if constexpr (kSource == Rows::kOfWindows) {
      if (thread() < Tile::kRows) windows()[thread()] = locate_window(p_, first_row() + thread());
      __syncthreads();
    }
  }

  /// Leaves each slice's sums in shared memory.
  __device__ __forceinline__ void multiply() const {
    float sums[kRowParts][4][4] = {}, corrections[kRowParts][4][4] = {};
    const bool has_work = warp_row() < rows_ && first_column_ + warp_column() < p_.n;
#pragma unroll
    for (int stage = 0; stage < Tile::kStages - 1; ++stage) load(stage, begin_ + stage * kDepth);
    int stage = 0, free_stage = Tile::kStages - 1;
    for (int term = begin_; term < end_; term += kDepth) {
      ptx::wait_for_copies<Tile::kStages - 2>();
      __syncthreads();
      load(free_stage, term + (Tile::kStages - 1) * kDepth);
      if (has_work) multiply_stage(stage, sums, corrections);
      free_stage = stage;
      stage = stage + 1 == Tile::kStages ? 0 : stage + 1;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2 * kRowParts; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        Packet<float, 2> pair;
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          const int at = i % 2 * 2 + side;
          pair[side] = corrected(sums[i / 2][j][at], corrections[i / 2][j][at]);
        }
        store_packet(sums_of(slice(), warp_row() + 8 * i + lane() / 4,
                             warp_column() + 8 * j + lane() % 4 * 2),
                     pair);
      }
    }
    __syncthreads();
  }

  /// Gives `finish` the tile's sums, unless another block is yet to add to them.
  template <int kWidth, typename Finish>
  __device__ __forceinline__ void hand_over(const Finish& finish) const {
    const bool is_whole = p_.runs.value() == 1 && !p_.is_computed;
    if (p_.runs.value() > 1) {
      for_each_packet<kWidth>([&](int row, int column) {
        store_packet(p_.sums + offset_of(run_, row, column), add_slices<kWidth>(row, column));
      });
      if (!is_last_to_arrive()) return;
    }
    for_each_packet<kWidth>([&](int row, int column) {
      finish(first_row() + row, group_ * p_.n + first_column_ + column,
             is_whole ? add_slices<kWidth>(row, column) : add_runs<kWidth>(row, column));
    });
  }

 private:
  static constexpr int kDepth = Tile::kDepthBytes / sizeof(T);
  static constexpr int kRowParts = 2;
  using Sums = float[kRowParts][4][4];

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int lane() { return thread() % 32; }
  __device__ static int slice() { return thread() / (Tile::kThreads / Tile::kSlices); }
  __device__ static int warp_column() { return thread() % Tile::kColumns / 32 * 32; }
  __device__ static int warp_row() { return thread() / Tile::kColumns * 32 % Tile::kRows; }
  __device__ Index first_row() const { return Index{row_tile_} * Tile::kRows; }

  __device__ static Place* windows() {
    __shared__ Place places[Tile::kRows];
    return places;
  }
  /// The right operand's rows follow those of the left.
  __device__ static char* staged_row(int stage, int row) {
    return static_cast<char*>(ptx::dynamic_shared_memory()) + stage * Tile::kStageBytes +
           row * Tile::kRowBytes;
  }
  __device__ static float* sums_of(int slice, int row, int column) {
    return static_cast<float*>(ptx::dynamic_shared_memory()) +
           (slice * Tile::kRows + row) * Tile::kSumsPerRow + column;
  }
  __device__ Index offset_of(int run, int row, int column) const {
    return ((run * p_.m + first_row() + row) * p_.groups + group_) * p_.n + first_column_ + column;
  }

  /// A thread copies the same terms of several rows.
  __device__ __forceinline__ void load(int stage, int first_term) const {
    constexpr int kPerRow = Tile::kDepthBytes / kCopyBytes, kRowsAtOnce = Tile::kThreads / kPerRow;
    if (first_term < end_) {
      const int byte = thread() % kPerRow * kCopyBytes, first = thread() / kPerRow;
      const int term = first_term + byte / static_cast<int>(sizeof(T));
      const bool is_term = term < end_;
      Place place = {};
      if constexpr (kSource == Rows::kOfWindows) place = locate_term(p_, term);
#pragma unroll 4
      for (int turn = 0; turn < Tile::kRows / kRowsAtOnce; ++turn) {
        const int row = first + turn * kRowsAtOnce;
        int offset = row * p_.a_row_stride + term;
        bool is_inside = row < rows_;
        if constexpr (kSource == Rows::kOfWindows) {
          const Place window = windows()[row];
          offset = window.offset + place.offset;
          is_inside = (window.taps & place.taps) == place.taps;
        }
        ptx::start_copy<kCopyBytes>(staged_row(stage, row) + byte, a_ + offset,
                                    is_term && is_inside);
      }
#pragma unroll 4
      for (int turn = 0; turn < Tile::kColumns / kRowsAtOnce; ++turn) {
        const int column = first + turn * kRowsAtOnce;
        ptx::start_copy<kCopyBytes>(staged_row(stage, Tile::kRows + column) + byte,
                                    b_ + (column * p_.b_row_stride + term),
                                    is_term && first_column_ + column < p_.n);
      }
    }
    ptx::end_group_of_copies();
  }

  __device__ __forceinline__ static void multiply_stage(int stage, Sums& sums, Sums& corrections) {
    constexpr int kStepBytes = 64;
#pragma unroll 1  // Any more, and the largest tile spills registers.
    for (int step = 0; step < Tile::kDepthBytes / kStepBytes / Tile::kSlices; ++step) {
      const int byte = (step * Tile::kSlices + slice()) * kStepBytes;
      const char* rows = staged_row(stage, warp_row() + lane() % 16) + byte + lane() / 16 * 16;
      const char* columns =
          staged_row(stage, Tile::kRows + warp_column() + lane() % 8) + byte + lane() / 8 * 16;
      unsigned b[4][4];
#pragma unroll
      for (int j = 0; j < 4; ++j) ptx::load_matrices(b[j], columns + 8 * j * Tile::kRowBytes);
#pragma unroll
      for (int i = 0; i < kRowParts; ++i) {
        multiply_rows(rows + 16 * i * Tile::kRowBytes, b, sums[i], corrections[i]);
      }
    }
  }

  /// 16 rows by 32 columns, over 64 bytes of terms.
  __device__ __forceinline__ static void multiply_rows(const char* rows, const unsigned (&b)[4][4],
                                                       float (&sums)[4][4],
                                                       float (&corrections)[4][4]) {
    // Tensor cores round their sums towards zero, so they get only short ones.
    float recent[4][4] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      SplitFloats a;
      ptx::load_matrices(a.high, rows + 32 * half);
      a.split();
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if constexpr (std::is_same_v<T, float>) {
          a.multiply_add(recent[j], corrections[j], b[j][2 * half], b[j][2 * half + 1]);
        } else {
          ptx::multiply_add<T>(sums[j], a.high, b[j][2 * half], b[j][2 * half + 1]);
        }
      }
    }
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
      for (int at = 0; at < 16; ++at) sums[at / 4][at % 4] += recent[at / 4][at % 4];
    }
  }

  template <int kWidth, typename Action>
  __device__ __forceinline__ void for_each_packet(const Action& action) const {
    constexpr int kPerRow = Tile::kColumns / kWidth, kRowsAtOnce = Tile::kThreads / kPerRow;
    const int column = thread() % kPerRow * kWidth;
    if (first_column_ + column >= p_.n) return;
#pragma unroll 2
    for (int row = thread() / kPerRow; row < rows_; row += kRowsAtOnce) action(row, column);
  }

  template <int kWidth>
  __device__ __forceinline__ static Packet<float, kWidth> add_slices(int row, int column) {
    Packet<float, kWidth> total = load_packet<kWidth>(sums_of(0, row, column));
#pragma unroll
    for (int other = 1; other < Tile::kSlices; ++other)
      total += load_packet<kWidth>(sums_of(other, row, column));
    return total;
  }

  /// In the same order whichever block came last, so that every call gives the same bits.
  template <int kWidth>
  __device__ __forceinline__ Packet<float, kWidth> add_runs(int row, int column) const {
    constexpr int kAtOnce = 4;
    Packet<float, kWidth> total = {};
    if constexpr (kSource == Rows::kOfWindows && !std::is_same_v<T, float>) {
      if (p_.is_computed) {
        const auto rounded =
            load_packet<kWidth>(reinterpret_cast<const T*>(p_.sums) + offset_of(0, row, column));
#pragma unroll
        for (int i = 0; i < kWidth; ++i) total[i] = static_cast<float>(rounded[i]);
        return total;
      }
    }
#pragma unroll 1
    for (int first = 0; first < p_.runs.value(); first += kAtOnce) {
      Packet<float, kWidth> parts[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i < p_.runs.value())
          parts[i] = load_packet<kWidth>(p_.sums + offset_of(first + i, row, column));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) total += parts[i];
    }
    return total;
  }

  __device__ __forceinline__ bool is_last_to_arrive() const {
    __syncthreads();
    bool is_last = false;
    if (thread() == 0) {
      __threadfence();
      is_last = atomicAdd(p_.arrivals + tile_, 1) == p_.runs.value() - 1;
      if (is_last) {
        atomicExch(p_.arrivals + tile_, 0);
        __threadfence();
      }
    }
    return __syncthreads_or(is_last) != 0;
  }

  const TiledProduct<T>& p_;
  int run_, tile_, row_tile_, group_, first_column_, rows_, begin_, end_;
  const T* a_;
  const T* b_;
};

}  // namespace tiled_detail

/// Calls `finish(row, column, sums)` for each `kWidth` adjacent results, a number that divides `n`.
/// With `kCopyBytes` of 16, the operands' rows and the taps of windows are aligned to that.
template <typename Tile, Rows kSource, int kCopyBytes, int kWidth, typename T, typename Finish>
__device__ __forceinline__ void multiply_tiles(const TiledProduct<T>& product,
                                               const Finish& finish) {
  const tiled_detail::Task<T, Tile, kSource, kCopyBytes> task(product,
                                                              static_cast<int>(blockIdx.x));
  if (!product.is_computed) task.prepare();
  await_inputs();
  if (!product.is_computed) task.multiply();
  task.template hand_over<kWidth>(finish);
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
