// What the device language of prelude.h needs from the harness's library.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace emulator {

struct Kernel {
  const void* function;
  /// Calls `function` with the values that `arguments` point at.
  void (*invoke)(const void* function, void** arguments);
  const std::size_t* argument_bytes;
  int argument_count;
  bool starts_early;  ///< Whether a GPU may start it before the last one has ended.
};

/// cudaLaunchKernel, for a kernel whose parameters are known.
cudaError_t launch(const Kernel& kernel, dim3 grid, dim3 block, void** arguments,
                   std::size_t dynamic_shared_bytes, cudaStream_t stream);

/// The place of a call, when it is that call's default argument.
struct Site {
  const char* file;
  int line;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// Waits for the whole block, and counts the threads that voted true.
int meet_block(bool vote, Site site);

enum class WarpOperation { kSynchronize, kVote, kShuffle, kShuffleUp, kShuffleDown, kShuffleXor };

/// Waits for the lanes of `mask`. A vote gives a bit for each lane, and a shuffle the `value` of
/// the lane that `operand` and `width` select.
std::uint64_t meet_warp(WarpOperation operation, unsigned mask, std::uint64_t value, int operand,
                        int width, Site site);

/// As on an H100.
constexpr int kMostSharedBytes = 227 * 1024;

/// Says where the running kernel's dynamic shared memory starts, so that its end can be watched.
void place_dynamic_memory(const char* start);
void note_wait_for_earlier_grid();

/// A lane's words of the operands of mma.sync, each as the two terms that it may hold.
struct Fragments {
  float a[4][2], b[2][2];
};

// All lanes of a warp call these two together. They are ldmatrix and mma.sync.
void deal_matrices(unsigned* words, const unsigned* own_row);
void multiply_fragments(float* sums, const Fragments& own);

struct Pairs {
  std::uint64_t* keys;
  unsigned* values;
};

/// A stable sort by the lowest `bits` of the keys, which spoils `from`.
cudaError_t sort_pairs(Pairs from, Pairs to, int count, int bits, cudaStream_t stream);

void check_atomic(const void* address, std::size_t bytes);
void fence();

}  // namespace emulator
