// What a call has overwritten of the state and of its inputs. Only generated code uses this.
#ifndef INGOT_UNDO_LOG_H
#define INGOT_UNDO_LOG_H

#include <ingot/frame.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

/// Runs of elements of a tensor, and a copy that has them side by side.
struct SavedRuns {
  std::byte* tensor;
  std::byte* copy;
  const std::int64_t* starts;  ///< In elements. A negative one is skipped, and null stands for 0.
  Index runs, run_bytes, element_bytes;

  template <typename T>
  static SavedRuns of(T* tensor, T* copy, Index length, const std::int64_t* starts, Index runs) {
    return {reinterpret_cast<std::byte*>(tensor),
            reinterpret_cast<std::byte*>(copy),
            starts,
            runs,
            length * Index{sizeof(T)},
            sizeof(T)};
  }

  [[gnu::noinline]] void transfer(bool goes_back) const {
    for (Index run = 0; run < runs; ++run) {
      const Index start = starts == nullptr ? 0 : starts[run];
      if (start < 0) continue;
      std::byte* original = tensor + start * element_bytes;
      std::byte* saved = copy + run * run_bytes;
      copy_bytes(goes_back ? original : saved, goes_back ? saved : original, run_bytes);
    }
  }
};

template <int kCapacity>
class UndoLog {
 public:
  /// `copy` and `starts` stay as they are until the call ends.
  template <typename T>
  void save(T* tensor, T* copy, Index length, const std::int64_t* starts = nullptr,
            Index runs = 1) {
    entries_[count_] = SavedRuns::of(tensor, copy, length, starts, runs);
    entries_[count_++].transfer(false);
  }

  void undo() {
    while (count_ > 0) entries_[--count_].transfer(true);
  }

 private:
  SavedRuns entries_[kCapacity];
  int count_ = 0;
};

}  // namespace ingot::INGOT_ABI

#endif
