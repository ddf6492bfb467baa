// Stand-ins for the functions of <ingot/cuda/ptx.h>. Only prelude.h includes this.
#ifndef INGOT_TESTS_CUDA_HARNESS_INSTRUCTIONS_H
#define INGOT_TESTS_CUDA_HARNESS_INSTRUCTIONS_H

#include <type_traits>

#include "launch.h"

namespace ingot::ptx {

/// Static data is shared memory here.
inline void* dynamic_shared_memory() {
  alignas(16) static char memory[emulator::kMostSharedBytes];
  emulator::place_dynamic_memory(memory);
  return memory;
}

inline void prefetch_to_l2(const void* /*address*/) {}
inline void wait_for_earlier_grid() { emulator::note_wait_for_earlier_grid(); }
inline void let_next_grid_start() {}

template <int kBytes>
void start_copy(void* to, const void* from, bool is_inside) {
  struct alignas(kBytes) Piece {
    unsigned words[kBytes / 4];
  };
  *static_cast<Piece*>(to) = is_inside ? *static_cast<const Piece*>(from) : Piece{};
}
inline void end_group_of_copies() {}
template <int kPending>
void wait_for_copies() {}

inline void load_matrices(unsigned (&words)[4], const void* row) {
  struct alignas(16) Row {
    unsigned words[4];
  };
  const Row own = *static_cast<const Row*>(row);
  emulator::deal_matrices(words, own.words);
}

template <typename T>
void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const auto widen = [](unsigned word, float* terms) EMULATOR_UNCHECKED {
    if constexpr (std::is_same_v<T, float>) {
      terms[0] = __builtin_bit_cast(float, word & 0xffffe000U);
      terms[1] = 0;
    } else {
      for (int half = 0; half < 2; ++half) {
        T stored;
        stored.bits = static_cast<std::uint16_t>(word >> 16 * half);
        terms[half] = static_cast<float>(stored);
      }
    }
  };
  emulator::Fragments own;
  for (int i = 0; i < 4; ++i) widen(a[i], own.a[i]);
  widen(b0, own.b[0]);
  widen(b1, own.b[1]);
  emulator::multiply_fragments(sums, own);
}

}  // namespace ingot::ptx

#endif
