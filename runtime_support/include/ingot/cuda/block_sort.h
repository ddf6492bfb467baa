// Sorts as many keys as fit in shared memory, by a bitonic network.
#ifndef INGOT_CUDA_BLOCK_SORT_H
#define INGOT_CUDA_BLOCK_SORT_H

#include <ingot/cuda/items.h>
#include <ingot/radix.h>

#include <cinttypes>
#include <cstdint>
#include <type_traits>

namespace ingot::INGOT_ABI::cuda {

namespace sort_detail {

constexpr Index kMaxShortRow = 4096;

/// Positions are ints.
inline bool check_length(Frame& call, Index length) {
  return length < INT32_MAX ||
         call.proceed(Error::make(ErrorCode::kInvalidInput,
                                  "a GPU orders rows of under 2^31 keys, not %" PRId64, length));
}

/// Rows of `length` records, each of `width` keys, in the order of ingot/sort.h.
template <typename T>
struct Keys {
  using Code = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

  const T* data;
  Index rows, length, width;
  bool descending;

  /// Codes rise in the order that is wanted.
  __device__ Code code(Index row, Index position, Index column = 0) const {
    const T key = data[(row * length + position) * width + column];
    auto code = static_cast<Code>(radix::code_of(key));
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) < 8) code ^= 1U << 31;
    return descending ? ~code : code;
  }

  /// For two records whose first keys are equal.
  __device__ bool precedes(Index row, int a, int b) const {
    for (Index column = 1; column < width && a < length && b < length; ++column) {
      const Code first = code(row, a, column), second = code(row, b, column);
      if (first != second) return first < second;
    }
    return a < b;
  }
};

/// Each row's `count` candidates are cut into pieces, and the first `kept` of each are stored.
struct Round {
  const std::int64_t* candidates;  ///< Null for all positions.
  Index count, pieces;
  int piece_length;  ///< A power of two.
  int kept;
  std::int64_t* order;
  Index order_stride;
};

// Each model has its own copy of a kernel and of what launches it, built for its architectures.
namespace {

/// A block takes `tile` places, which are one piece or several.
template <typename T>
__global__ void __launch_bounds__(1024) sort_pieces(Keys<T> keys, Round round, int tile) {
  using Code = typename Keys<T>::Code;
  auto* codes = static_cast<Code*>(ptx::dynamic_shared_memory());
  auto* positions = reinterpret_cast<int*>(codes + tile);
  const auto thread = static_cast<int>(threadIdx.x), threads = static_cast<int>(blockDim.x);
  const Index first_piece = Index{blockIdx.x} * (tile / round.piece_length);
  const auto piece_at = [&](int place) { return first_piece + place / round.piece_length; };
  await_inputs();
  for (int place = thread; place < tile; place += threads) {
    const Index row = piece_at(place) / round.pieces;
    const Index at =
        piece_at(place) % round.pieces * round.piece_length + place % round.piece_length;
    const bool is_key = row < keys.rows && at < round.count;
    const Index position = !is_key                       ? INT32_MAX
                           : round.candidates == nullptr ? at
                                                         : round.candidates[row * round.count + at];
    codes[place] = is_key && keys.width > 0 ? keys.code(row, position) : ~Code{0};
    positions[place] = static_cast<int>(position);
  }
  for (int run = 2; run <= round.piece_length; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = thread; pair < tile / 2; pair += threads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = distance == run / 2 ? low ^ (run - 1) : low + distance;
        const Code a = codes[low], b = codes[high];
        const int at_a = positions[low], at_b = positions[high];
        if (a != b ? a < b : !keys.precedes(0, at_b, at_a)) continue;
        codes[low] = b, codes[high] = a;
        positions[low] = at_b, positions[high] = at_a;
      }
    }
  }
  __syncthreads();
  for (int place = thread; place < tile; place += threads) {
    const int rank = place % round.piece_length;
    if (rank >= round.kept || positions[place] == INT32_MAX) continue;
    round.order[piece_at(place) / round.pieces * round.order_stride +
                piece_at(place) % round.pieces * round.kept + rank] = positions[place];
  }
}

/// Stores the first `kept` positions of each row. Unless rows are short, that is under half of one.
template <typename T>
void sort_in_blocks(Frame& call, const Keys<T>& keys, Index kept, std::int64_t* order) {
  const auto survivors = [&](Index count) {
    return count / kMaxShortRow * kept + ingot::min(kept, count % kMaxShortRow);
  };
  const Index most = keys.length > kMaxShortRow ? keys.rows * survivors(keys.length) : 0;
  std::int64_t* spare = call.scratch<std::int64_t>(2 * most);
  Round round = {nullptr, keys.length, 0, 1, static_cast<int>(kept), nullptr, 0};
  for (int turn = 0; round.pieces != 1; ++turn) {
    round.pieces = ceil_div(round.count, kMaxShortRow);
    round.piece_length = 1;
    while (round.piece_length < ingot::min(round.count, kMaxShortRow)) round.piece_length *= 2;
    round.order = round.pieces == 1 ? order : spare + turn % 2 * most;
    round.order_stride = round.pieces == 1 ? keys.length : survivors(round.count);
    const auto tile = static_cast<int>(ingot::max(round.piece_length, 256));
    const Grid grid = {ceil_div(keys.rows * round.pieces, tile / round.piece_length),
                       static_cast<int>(ingot::min(tile / 2, 1024)),
                       tile * static_cast<int>(sizeof(typename Keys<T>::Code) + sizeof(int)),
                       /*strides=*/false};
    call.launch(sort_pieces<T>, grid, keys, round, tile);
    round.candidates = round.order;
    round.count = round.order_stride;
  }
}

}  // namespace
}  // namespace sort_detail

}  // namespace ingot::INGOT_ABI::cuda

#endif
