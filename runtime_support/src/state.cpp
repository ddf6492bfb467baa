// Gives state its first values.
#include <ingot/frame.h>
#include <ingot/state.h>
#include <ingot/weights_format.h>

#include <cstring>

namespace ingot::INGOT_ABI {

Error initialize_state(const StateLayout& layout, const std::byte* weights, MemoryBlock state,
                       std::uint64_t seed) {
  if (weights == nullptr) return missing_weights();
  if (Error error = check_block("state", state, layout.bytes)) return error;
  const Index stored_bytes =
      layout.weights_bytes > 0
          ? layout.weights_bytes - static_cast<Index>(omitted_bytes_of(weights))
          : kMaxIndex;
  for (const StateEntry* entry = layout.entries; entry != layout.entries + layout.count; ++entry) {
    if (entry->bytes == 0) continue;
    std::byte* target = static_cast<std::byte*>(state.data) + entry->state_offset;
    if (entry->weights_offset == kFromSeed) {
      const std::uint64_t generator[] = {seed, 0};
      std::memcpy(target, generator, sizeof generator);
    } else if (entry->weights_offset + entry->bytes > stored_bytes) {
      std::memset(target, 0, entry->bytes);
    } else {
      std::memcpy(target, weights + entry->weights_offset, entry->bytes);
    }
    // Zero padding makes equal states equal as bytes, and keeps stray memory out of saved ones.
    const Index padded =
        min(round_up(entry->bytes, kBlockAlignment), layout.bytes - entry->state_offset);
    std::memset(target + entry->bytes, 0, padded - entry->bytes);
  }
  if (layout.bytes == 0) return {};
  const std::uint64_t identity[kStateIdentityBytes / sizeof(std::uint64_t)] = {layout.identity};
  std::memcpy(static_cast<std::byte*>(state.data) + layout.identity_offset(), identity,
              sizeof identity);
  return {};
}

Error check_copy(const StateLayout& layout, const void* data, Index bytes) {
  const Index given = data == nullptr ? 0 : bytes;
  if (given == layout.bytes) return {};
  return Error::make(ErrorCode::kInvalidMemory, "the state has %lld bytes, but its copy has %lld",
                     as_long(layout.bytes), as_long(given));
}

Error check_identity(const StateLayout& layout, const void* identity) {
  if (std::memcmp(identity, &layout.identity, sizeof(layout.identity)) == 0) return {};
  return Error::make(ErrorCode::kInvalidMemory,
                     "the state is another model's, or was never initialized");
}

}  // namespace ingot::INGOT_ABI
