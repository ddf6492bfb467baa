// Where a model's mutable tensors lie in its state block, and where their first values come from.
#ifndef INGOT_STATE_H
#define INGOT_STATE_H

#include <ingot/memory.h>
#include <ingot/result.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

/// The `weights_offset` of the generator of random numbers, which holds a seed and counts draws.
inline constexpr Index kFromSeed = -1;

/// A state ends with this many bytes, which start with its model's identity.
inline constexpr Index kStateIdentityBytes = kBlockAlignment;

struct StateEntry {
  Index state_offset;
  Index weights_offset;
  Index bytes;
};

struct StateLayout {
  const StateEntry* entries = nullptr;
  int count = 0;
  Index bytes = 0;
  /// The size of the weights' data if a file may leave out zeros at its end, and otherwise zero.
  Index weights_bytes = 0;
  /// A hash of the model's graph and of the entries.
  std::uint64_t identity = 0;

  Index identity_offset() const { return bytes - kStateIdentityBytes; }
};

Error initialize_state(const StateLayout& layout, const std::byte* weights, MemoryBlock state,
                       std::uint64_t seed);

/// Refuses a block for a saved state that has the wrong size.
Error check_copy(const StateLayout& layout, const void* data, Index bytes);
/// Refuses a state that is not this model's. `identity` is where it says whose it is.
Error check_identity(const StateLayout& layout, const void* identity);

}  // namespace ingot::INGOT_ABI

#endif
