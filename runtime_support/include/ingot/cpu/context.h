// What every kernel of one call shares: threads, scratch memory and the fault flag.
#ifndef INGOT_CPU_CONTEXT_H
#define INGOT_CPU_CONTEXT_H

#include <ingot/executor.h>
#include <ingot/index.h>

#include <cstddef>

namespace ingot::INGOT_ABI {

/// Every tuned kernel blocks its work to fit this much memory per thread.
constexpr Index kScratchBytesPerThread = Index{1} << 20;

class Context {
 public:
  /// A null `executor` keeps all work on the calling thread. `scratch` is aligned to 64 bytes and
  /// holds kScratchBytesPerThread for each thread; it may be null if no tuned kernel is called.
  Context(Executor* executor, std::byte* scratch)
      : executor_(executor), scratch_(scratch), threads_(executor ? executor->threads() : 1) {}

  int threads() const { return threads_; }
  Executor& executor() const { return *executor_; }

  float* scratch(int thread) const {
    return reinterpret_cast<float*>(scratch_ + thread * kScratchBytesPerThread);
  }

  /// Records, from any thread, something that eager PyTorch raises for. `cause` is a literal.
  void raise(const char* cause) { __atomic_store_n(&fault_, cause, __ATOMIC_RELAXED); }

  /// The cause given to `raise`, or null. Read it between kernels.
  const char* fault() const { return fault_; }

 private:
  Executor* executor_;
  std::byte* scratch_;
  int threads_;
  const char* fault_ = nullptr;
};

}  // namespace ingot::INGOT_ABI

#endif
