// Sole ownership of a handle or an object, whose type may be incomplete where it is destroyed.
#ifndef INGOT_CUDA_OWNED_H
#define INGOT_CUDA_OWNED_H

#include <ingot/version.h>

namespace ingot::INGOT_ABI::cuda {

/// `Handle` is a pointer. Whoever makes one says how to destroy it, so code that only moves or
/// drops it needs no CUDA header and links no CUDA library.
template <typename Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, void (*destroy)(Handle)) : handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept : handle_(other.handle_), destroy_(other.destroy_) {
    other.handle_ = nullptr;
  }
  Owned& operator=(Owned&& other) noexcept {
    if (this == &other) return *this;
    reset();
    handle_ = other.handle_;
    destroy_ = other.destroy_;
    other.handle_ = nullptr;
    return *this;
  }
  ~Owned() { reset(); }

  explicit operator bool() const { return handle_ != nullptr; }
  Handle get() const { return handle_; }
  Handle operator->() const { return handle_; }

  void reset() {
    if (handle_ != nullptr) destroy_(handle_);
    handle_ = nullptr;
  }

  /// For a function that creates a handle through a pointer, which `kDestroy` will get in the end.
  /// What that returns is dropped: nothing can be done about a failure to release.
  template <auto kDestroy>
  Handle* receive() {
    reset();
    destroy_ = [](Handle handle) { static_cast<void>(kDestroy(handle)); };
    return &handle_;
  }

 private:
  Handle handle_ = nullptr;
  void (*destroy_)(Handle) = nullptr;
};

}  // namespace ingot::INGOT_ABI::cuda

#endif
