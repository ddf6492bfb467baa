// Runs a step that has no device form: its operands go to the host, and its results come back.
#ifndef INGOT_CUDA_HOST_STEP_H
#define INGOT_CUDA_HOST_STEP_H

#include <ingot/cuda/frame.h>

#include <cinttypes>
#include <cstddef>

namespace ingot::INGOT_ABI::cuda {

/// The pointers that it gives are valid until the next HostStep, and null once the call has failed.
class HostStep {
 public:
  explicit HostStep(Frame& call) : call_(call) {}

  template <typename T>
  const T* read(const T* device, Index elements) {
    return static_cast<const T*>(fetch(device, elements * Index{sizeof(T)}, nullptr));
  }

  /// As `read`, for an operand that `write_back` returns to the device.
  template <typename T>
  T* update(T* device, Index elements) {
    return static_cast<T*>(fetch(device, elements * Index{sizeof(T)}, device));
  }

  /// The same, for a result that has only now got its memory. Says whether the call can go on.
  template <typename T>
  bool update(T*& copy, T* device, Index elements) {
    copy = update(device, elements);
    return !call_.has_failed();
  }

  /// Gives the call's context the scratch memory that it has on the CPU.
  void provide_scratch() {
    if (const HostOperand* room = take(kScratchBytesPerThread, nullptr))
      call_.context = Context(nullptr, room->memory.data());
  }

  void write_back() {
    if (call_.has_failed()) return;
    Queue& queue = call_.queue();
    for (std::size_t number = 0; number < taken_; ++number) {
      const HostOperand& operand = queue.host_operands()[number];
      if (operand.target == nullptr) continue;
      if (!call_.proceed(queue.copy(operand.target, operand.memory.data(), operand.bytes))) break;
    }
    call_.proceed(queue.wait());  // The next step may free the host's copies.
  }

 private:
  const HostOperand* take(Index bytes, void* target) {
    if (call_.has_failed()) return nullptr;
    std::vector<HostOperand>& operands = call_.queue().host_operands();
    if (taken_ == operands.size()) operands.emplace_back();
    HostOperand& operand = operands[taken_++];
    operand.target = target;
    operand.bytes = bytes;
    if (!operand.memory.reserve(bytes)) {
      call_.proceed(Error::make(ErrorCode::kOutOfMemory,
                                "out of host memory for %" PRId64 " bytes of an operand", bytes));
      return nullptr;
    }
    return &operand;
  }

  void* fetch(const void* device, Index bytes, void* target) {
    const HostOperand* copy = take(bytes, target);
    return copy && call_.read(copy->memory.data(), device, bytes) ? copy->memory.data() : nullptr;
  }

  Frame& call_;
  std::size_t taken_ = 0;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
