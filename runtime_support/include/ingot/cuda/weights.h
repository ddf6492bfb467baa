// Puts a model's weights on a device, and gives its state the first values that they hold.
#ifndef INGOT_CUDA_WEIGHTS_H
#define INGOT_CUDA_WEIGHTS_H

#include <ingot/cuda/queue.h>
#include <ingot/state.h>
#include <ingot/weights.h>
#include <ingot/weights_format.h>

#include <cstdint>
#include <utility>

namespace ingot::INGOT_ABI::cuda {

/// Makes weights of a block, which any thread may then drop.
inline DeviceWeights as_weights(OwnedBlock block, int device) {
  struct Resident {
    OwnedBlock block;
    int device;
  };
  const auto destroy = [](void* object) {
    auto* resident = static_cast<Resident*>(object);
    release_on(resident->device, [resident] { delete resident; });
  };
  const std::byte* address = block.data();
  return {{new Resident{std::move(block), device}, destroy}, address, device};
}

/// When this returns, any stream may read `weights`, and `file` is no longer needed.
inline Error upload(const WeightsFile& file, WeightsLayout layout, int device,
                    DeviceWeights& weights) {
  return on_device(device, [&]() -> Error {
    // Even a model without weights has an address, which shows that they were loaded.
    OwnedBlock block;
    if (Error error = block.allocate(max(layout.data_bytes, 1), "weights")) return error;
    // A stream of its own leaves alone the calls that are running meanwhile.
    Owned<cudaStream_t> stream;
    if (Error error = create_stream(stream)) return error;
    const Queue queue(device, stream.get());
    const Index omitted = omitted_bytes_of(file.data());
    const Index stored = layout.data_bytes - omitted;
    if (Error error = queue.clear(block.data() + stored, omitted)) return error;
    if (Error error = queue.copy_and_wait(block.data(), file.data(), stored)) return error;
    weights = as_weights(std::move(block), device);
    return {};
  });
}

inline Error check_weights(const std::byte* weights, int device, const Queue& queue) {
  if (weights == nullptr) return missing_weights();
  if (device == queue.device()) return {};
  return Error::make(ErrorCode::kInvalidWeights,
                     "the weights are on device %d, but the model runs on device %d", device,
                     queue.device());
}

/// Within Queue::enter, for arguments that are known to be right.
inline Error enqueue_first_state(const StateLayout& layout, const std::byte* weights,
                                 std::byte* state, const Queue& queue, std::uint64_t seed) {
  // Zero padding makes equal states equal as bytes, and keeps stray memory out of saved ones.
  if (Error error = queue.clear(state, layout.bytes)) return error;
  for (const StateEntry* entry = layout.entries; entry != layout.entries + layout.count; ++entry) {
    std::byte* target = state + entry->state_offset;
    // The generator is the seed, then a count of draws.
    if (Error error = entry->weights_offset == kFromSeed
                          ? queue.copy_and_wait(target, &seed, sizeof seed)
                          : queue.copy(target, weights + entry->weights_offset, entry->bytes)) {
      return error;
    }
  }
  if (layout.bytes == 0) return {};
  // `layout` may be gone before a copy from it is made, and a capture forbids waiting for one.
  std::byte* identity = state + layout.identity_offset();
  for (std::size_t i = 0; i < sizeof(layout.identity); ++i) {
    const auto value = static_cast<int>(layout.identity >> 8 * i & 0xff);
    if (Error error = check(cudaMemsetAsync(identity + i, value, 1, queue.stream()), "set memory"))
      return error;
  }
  return {};
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
