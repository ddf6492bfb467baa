// As <ingot/undo_log.h>. The host does not learn of a kernel's fault in time, so each call ends
// with a kernel that puts the copies back if there was one.
#ifndef INGOT_CUDA_UNDO_LOG_H
#define INGOT_CUDA_UNDO_LOG_H

#include <ingot/cuda/frame.h>
#include <ingot/undo_log.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI::cuda {

constexpr int kUndoThreads = 256;
/// So many entries stay below the 4 kB that a kernel's arguments may have.
constexpr int kUndoBatch = 64;

template <typename Word>
__global__ void __launch_bounds__(kUndoThreads) save_runs(SavedRuns saved) {
  await_inputs();
  const Index length = saved.run_bytes / Index{sizeof(Word)};
  const Index threads = Index{gridDim.x} * kUndoThreads;
  for (Index i = Index{blockIdx.x} * kUndoThreads + threadIdx.x; i < saved.runs * length;
       i += threads) {
    const Index start = saved.starts == nullptr ? 0 : saved.starts[i / length];
    if (start < 0) continue;
    reinterpret_cast<Word*>(saved.copy)[i] =
        reinterpret_cast<const Word*>(saved.tensor)[start + i % length];
  }
}

template <int kCount>
struct UndoBatch {
  SavedRuns entries[kCount];
};

/// One block, since later entries must go back before earlier ones. A null `record` means that the
/// host knows of a failure.
template <int kCount>
__global__ void __launch_bounds__(kUndoThreads)
    restore_runs(UndoBatch<kCount> batch, int count, const FaultRecord* record) {
  await_inputs();
  if (record != nullptr && record->has_call_failed == 0) return;
  while (count-- > 0) {
    const SavedRuns saved = batch.entries[count];
    for (Index run = 0; run < saved.runs; ++run) {
      const Index start = saved.starts == nullptr ? 0 : saved.starts[run];
      for (Index i = threadIdx.x; start >= 0 && i < saved.run_bytes; i += kUndoThreads) {
        saved.tensor[start * saved.element_bytes + i] = saved.copy[run * saved.run_bytes + i];
      }
      __syncthreads();
    }
  }
}

template <int kCapacity>
class UndoLog {
 public:
  /// Before the first step.
  void begin(Frame& call) {
    call_ = &call;
    count_ = 0;
    record_ = call.kernel_context("").record;
    if (record_ == nullptr) return;
    call.proceed(check(cudaMemsetAsync(&record_->has_call_failed, 0, sizeof(int), call.stream()),
                       "clear memory"));
  }

  template <typename T>
  void save(T* tensor, T* copy, Index length, const std::int64_t* starts = nullptr,
            Index runs = 1) {
    const SavedRuns saved = SavedRuns::of(tensor, copy, length, starts, runs);
    call_->launch(save_runs<T>, {ceil_div(runs * length, kUndoThreads), kUndoThreads}, saved);
    if (!call_->has_failed()) entries_[count_++] = saved;
  }

  /// After the last step, or after a failure.
  void end() {
    constexpr int kCount = kCapacity < kUndoBatch ? kCapacity : kUndoBatch;
    const FaultRecord* record = call_->has_failed() ? nullptr : record_;
    while (count_ > 0) {
      UndoBatch<kCount> batch = {};
      const int count = count_ < kCount ? count_ : kCount;
      count_ -= count;
      for (int i = 0; i < count; ++i) batch.entries[i] = entries_[count_ + i];
      call_->launch_regardless(restore_runs<kCount>, {1, kUndoThreads}, batch, count, record);
    }
  }

 private:
  Frame* call_ = nullptr;
  FaultRecord* record_ = nullptr;
  SavedRuns entries_[kCapacity];
  int count_ = 0;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
