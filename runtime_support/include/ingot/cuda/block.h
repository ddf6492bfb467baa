// Memory that the CUDA runtime allocates.
#ifndef INGOT_CUDA_BLOCK_H
#define INGOT_CUDA_BLOCK_H

#include <ingot/cuda/owned.h>
#include <ingot/cuda/status.h>
#include <ingot/memory.h>

#include <cinttypes>
#include <cstddef>
#include <utility>

namespace ingot::INGOT_ABI::cuda {

enum class Place { kDevice, kPinnedHost };

/// Owns one uninitialized block, which is aligned to kDeviceAlignment.
class OwnedBlock {
 public:
  OwnedBlock() = default;
  explicit OwnedBlock(Place place) : place_(place) {}

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  Index bytes() const { return memory_ ? bytes_ : 0; }
  MemoryBlock block() const { return {data(), bytes()}; }
  Owned<void*> release() { return std::move(memory_); }

  /// Frees the block, which no work may be using, and makes one of `size` bytes on the current
  /// device.
  Error allocate(Index size, const char* purpose) {
    const auto count = static_cast<std::size_t>(size);
    const bool is_device = place_ == Place::kDevice;
    memory_.reset();
    void* address = nullptr;
    const cudaError_t status =
        is_device ? cudaMalloc(&address, count) : cudaMallocHost(&address, count);
    if (status == cudaErrorMemoryAllocation) {
      clear_last_error();
      return Error::make(ErrorCode::kOutOfMemory, "out of %s memory for %" PRId64 " bytes of %s",
                         is_device ? "device" : "pinned host", size, purpose);
    }
    if (Error error = check(status, "allocate memory")) return error;
    *(is_device ? memory_.receive<cudaFree>() : memory_.receive<cudaFreeHost>()) = address;
    bytes_ = size;
    return {};
  }

  /// The same, with `generous` bytes if that is more and the device has them.
  Error allocate_with_room(Index size, Index generous, const char* purpose) {
    if (generous > size) {
      const Error error = allocate(generous, purpose);
      if (error.code() != ErrorCode::kOutOfMemory) return error;
    }
    return allocate(size, purpose);
  }

 private:
  Place place_ = Place::kDevice;
  Owned<void*> memory_;
  Index bytes_ = 0;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
