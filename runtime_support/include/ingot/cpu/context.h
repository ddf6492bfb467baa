// What every kernel of one call shares: threads, scratch memory and the fault flag.
#ifndef INGOT_CPU_CONTEXT_H
#define INGOT_CPU_CONTEXT_H

#include <ingot/executor.h>
#include <ingot/index.h>

#include <cstddef>

namespace ingot::INGOT_ABI {

/// Every tuned kernel blocks its work to fit this much memory per thread, and scratch_sizes.h says
/// when less will do. The tensors of a thread's tile follow that: see tiles.h.
constexpr Index kScratchBytesPerThread = Index{1} << 20;

class Context {
 public:
  /// A null `executor` keeps all work on the calling thread. `scratch` is aligned to 64 bytes and
  /// holds `scratch_bytes` for each thread; it may be null if no tuned kernel is called.
  Context(Executor* executor, std::byte* scratch, Index scratch_bytes = kScratchBytesPerThread)
      : executor_(executor),
        scratch_(scratch),
        scratch_bytes_(scratch_bytes),
        threads_(executor ? executor->threads() : 1) {}

  int threads() const { return threads_; }
  Executor& executor() const { return *executor_; }

  float* scratch(int thread) const {
    return reinterpret_cast<float*>(scratch_ + thread * scratch_bytes_);
  }

  /// Records, from any thread, something that eager PyTorch raises for. Both texts are literals,
  /// and `origin` is given if it is not the step's. The first fault counts: it may cause others.
  void raise(const char* cause, const char* origin = nullptr) {
    const char* none = nullptr;
    if (__atomic_compare_exchange_n(&fault_, &none, cause, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
      fault_origin_ = origin;
  }
  /// The cause given to `raise`, or null. Read it between kernels.
  const char* fault() const { return fault_; }
  const char* fault_origin(const char* of_step) const {
    return fault_origin_ ? fault_origin_ : of_step;
  }

  /// Says which step the fault comes from, unless it has said so itself.
  void blame(const char* step) { fault_origin_ = fault_origin(step); }

 private:
  Executor* executor_;
  std::byte* scratch_;
  Index scratch_bytes_;
  int threads_;
  const char* fault_ = nullptr;
  const char* fault_origin_ = nullptr;
};

}  // namespace ingot::INGOT_ABI

#endif
