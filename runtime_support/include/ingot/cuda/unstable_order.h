// The methods of ingot/unstable_order.h for a warp. They leave equal keys in the very same order.
#ifndef INGOT_CUDA_UNSTABLE_ORDER_H
#define INGOT_CUDA_UNSTABLE_ORDER_H

#include <ingot/cuda/block_sort.h>
#include <ingot/unstable_order.h>

#include <cstdint>

namespace ingot::INGOT_ABI::cuda::sort_detail {

/// One row. An item is a position, with its key's code above it where there is room.
template <typename T>
class UnstableOrder {
 public:
  /// `stops` has room for twice the row's length.
  __device__ UnstableOrder(const Keys<T>& keys, Index row, int* stops)
      : keys_(keys), row_(row), length_(static_cast<int>(keys.length)), stops_(stops) {}

  __device__ bool operator()(std::int64_t a, std::int64_t b) const {
    return code_of(a) < code_of(b);
  }
  __device__ static int position_of(std::int64_t item) {
    return static_cast<int>(item & INT32_MAX);
  }

  /// As sorting::select_few. The lanes find the few keys that may beat the heap's worst.
  __device__ void select_by_heap(std::int64_t* heap, int count) const {
    fill(heap, count);
    alone([&] { sorting::build_heap(heap, count, *this); });
    Code worst = code_of(heap[0]);
    for (Index first = count; first < length_; first += 32 * 32) {
      unsigned candidates = 0;
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const Index position = ingot::min(first + 32 * i + lane(), length_ - 1);
        candidates |= (keys_.code(row_, position) < worst ? 1U : 0U) << i;
      }
      candidates = Group<32, int>::reduce(candidates, [](unsigned a, unsigned b) { return a | b; });
      for (; candidates != 0; candidates &= candidates - 1) {
        const Index position = first + 32 * lowest_bit(candidates) + lane();
        const std::int64_t own = item_at(ingot::min(position, length_ - 1));
        const Code code = position < length_ ? code_of(own) : ~Code{0};
        for (unsigned left = ~0U; (left &= vote(code < worst)) != 0; left &= left - 1) {
          replace_top(heap, count, from_lane(own, lowest_bit(left)));
          worst = code_of(heap[0]);
        }
      }
    }
    while (--count > 0) {
      const std::int64_t last = heap[count];
      alone([&] { heap[count] = heap[0]; });
      replace_top(heap, count, last);
    }
  }

  /// As sorting::select_unstably, and then sorting::sort_unstably if `sorts`.
  __device__ void select_by_parting(std::int64_t* items, int count, bool sorts) const {
    fill(items, length_);
    Piece piece = {0, length_, sorting::most_partings(length_)};
    while (piece.count > 3 && piece.partings > 0) {
      const int cut = part_together(items + piece.first, piece.count);
      piece = piece.first + cut >= count ? piece.front(cut) : piece.back(cut);
    }
    alone([&] { finish(items, piece); });
    if (!sorts) return;
    // Each lane is dealt a short piece, and they sort those at once.
    Piece own = {};
    int dealt = 0;
    const auto sort_own = [&] {
      const auto part = [&](std::int64_t* part_items, int part_count) {
        return static_cast<int>(sorting::part_in_two(part_items, part_count, *this));
      };
      split<3>(items, own, sorting::kFewItems, part, [&](Piece rest) { finish(items, rest); });
      own = {};
      __syncwarp();
    };
    const auto part = [&](std::int64_t* part_items, int part_count) {
      return part_together(part_items, part_count);
    };
    split<25>(items, {0, count - 1, sorting::most_partings(count - 1)}, 8 * sorting::kFewItems,
              part, [&](Piece rest) {
                if (dealt++ % 32 == lane()) own = rest;
                if (dealt % 32 == 0) sort_own();
              });
    sort_own();
  }

 private:
  using Code = typename Keys<T>::Code;
  static constexpr int kAtOnce = 8;

  struct Piece {
    int first, count, partings;

    __device__ Piece front(int cut) const { return {first, cut, partings - 1}; }
    __device__ Piece back(int cut) const { return {first + cut, count - cut, partings - 1}; }
  };

  __device__ static int lane() { return static_cast<int>(threadIdx.x % 32); }
  __device__ static int lowest_bit(unsigned bits) { return __popc((bits - 1) & ~bits); }
  __device__ static unsigned vote(bool yes) { return __ballot_sync(0xffffffffU, yes); }

  template <typename Action>
  __device__ static void alone(const Action& action) {
    __syncwarp();
    if (lane() == 0) action();
    __syncwarp();
  }

  __device__ std::int64_t item_at(Index position) const {
    if constexpr (sizeof(Code) == 8) {
      return position;
    } else {
      return std::int64_t{keys_.code(row_, position)} << 31 | position;
    }
  }

  __device__ Code code_of(std::int64_t item) const {
    return sizeof(Code) == 8 ? keys_.code(row_, item) : static_cast<Code>(item >> 31);
  }

  __device__ void fill(std::int64_t* items, int count) const {
    __syncwarp();
#pragma unroll 4
    for (Index at = lane(); at < count; at += 32) items[at] = item_at(at);
  }

  /// As sorting::replace_top. In a small heap each lane chooses between the children of one parent,
  /// and then moves one step of the path that those choices make.
  __device__ void replace_top(std::int64_t* heap, int count, std::int64_t item) const {
    if (count > 65) return alone([&] { sorting::replace_top(heap, count, item, *this); });
    const int right = 2 * lane() + 2;
    const unsigned goes_right = vote(right < count && !(*this)(heap[right], heap[right - 1]));
    int node = 0, parent = 0;
#pragma unroll
    for (int depth = 0; depth < 6; ++depth) {
      if (depth >= lane() || node >= count) break;
      parent = node;
      node = 2 * node + 1 + (node < 32 ? static_cast<int>(goes_right >> node & 1U) : 0);
    }
    const bool is_on_path = lane() <= 6 && node < count;
    const std::int64_t own = is_on_path ? heap[node] : item;
    // The heap is in order, so those that rise are the first of the path.
    const int risen = __popc(vote(lane() > 0 && is_on_path && !(*this)(own, item)));
    __syncwarp();
    if (lane() > 0 && lane() <= risen) heap[parent] = own;
    if (lane() == risen) heap[node] = item;
    __syncwarp();
  }

  /// A piece that is too short to part, or has been parted too often.
  __device__ void finish(std::int64_t* items, Piece piece) const {
    if (piece.count <= sorting::kFewItems)
      return sorting::sort_by_insertion(items + piece.first, piece.count, *this);
    sorting::build_heap(items + piece.first, piece.count, *this);
    sorting::drain_heap(items + piece.first, piece.count, *this);
  }

  /// Parts the piece until none is longer than `limit`. The shorter part goes first, so that at
  /// most `kDepth` wait.
  template <int kDepth, typename Part, typename Leave>
  __device__ static void split(std::int64_t* items, Piece piece, Index limit, const Part& part,
                               const Leave& leave) {
    Piece waiting[kDepth] = {};
    for (int depth = 0;; piece = waiting[--depth]) {
      while (piece.count > limit && piece.partings > 0) {
        const int cut = part(items + piece.first, piece.count);
        const bool is_front_shorter = cut < piece.count - cut;
        waiting[depth++] = is_front_shorter ? piece.back(cut) : piece.front(cut);
        piece = is_front_shorter ? piece.front(cut) : piece.back(cut);
      }
      leave(piece);
      if (depth == 0) return;
    }
  }

  /// As sorting::part_in_two, which exchanges the i-th item at which its left cursor stops with the
  /// i-th at which its right one does, until they meet.
  __device__ int part_together(std::int64_t* items, int count) const {
    alone([&] { sorting::choose_pivot(items, count, *this); });
    const Code pivot = code_of(items[0]);
    int *lefts = stops_, *rights = stops_ + length_, left_count = 0, right_count = 0;
    const auto append = [](int* list, int& size, bool stops, Index at) {
      const unsigned votes = vote(stops);
      if (stops) list[size + __popc(votes & ((1U << lane()) - 1))] = static_cast<int>(at);
      size += __popc(votes);
    };
    for (Index first = 1; first < count; first += kAtOnce * 32) {
      Code codes[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        codes[i] = code_of(items[ingot::min(first + 32 * i + lane(), count - 1)]);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const Index at = first + 32 * i + lane();
        if (at - lane() >= count) break;
        append(lefts, left_count, at < count && codes[i] >= pivot, at);
        append(rights, right_count, at < count && codes[i] <= pivot, at);
      }
    }
    __syncwarp();
    int swaps = 0;
    for (unsigned votes = ~0U; votes == ~0U; swaps += __popc(votes)) {
      const int i = swaps + lane();
      const bool is_swapped =
          i < left_count && i < right_count && lefts[i] < rights[right_count - 1 - i];
      if (is_swapped) sorting::swap_items(items[lefts[i]], items[rights[right_count - 1 - i]]);
      votes = vote(is_swapped);
    }
    const auto cut = static_cast<int>(ingot::min(swaps < left_count ? lefts[swaps] : count,
                                                 swaps > 0 ? rights[right_count - swaps] : count));
    __syncwarp();
    return cut;
  }

  const Keys<T>& keys_;
  Index row_;
  int length_;
  int* stops_;
};

}  // namespace ingot::INGOT_ABI::cuda::sort_detail

#endif
