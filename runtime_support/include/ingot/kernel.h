// What a header of your own kernels needs. `ingot compile --kernels` reads such a header.
#ifndef INGOT_KERNEL_H
#define INGOT_KERNEL_H

#include <ingot/cpu/parallel.h>
#include <ingot/result.h>
#include <ingot/scalar.h>
#include <ingot/version.h>
#include <ingot/view.h>

#include <initializer_list>
#include <optional>
#include <string_view>
#include <tuple>

/// Marks a function as the kernel of an operator: "mylib::gain" for all its overloads, or
/// "aten::add.Tensor" for one. In a template, it comes after `template <...>`.
#ifdef INGOT_READING_KERNELS
#define INGOT_KERNEL(name) __attribute__((annotate("ingot kernel " name)))
#else
#define INGOT_KERNEL(name)
#endif

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace ingot::INGOT_ABI {

/// cudaStream_t. A kernel that takes one first is given views of device memory.
using CudaStream = CUstream_st*;

/// What a kernel returns to end the model's call. `message` is as for printf.
template <typename... Arguments>
Error kernel_error(const char* message, Arguments... arguments) {
  if constexpr (sizeof...(Arguments) == 0) {
    return Error::make(ErrorCode::kFault, "%s", message);
  } else {
    return Error::make(ErrorCode::kFault, message, arguments...);
  }
}

/// A result, of the shape that the archive records. The kernel must set every element.
template <typename T, int Rank>
struct Output : View<T, Rank> {
  using View<T, Rank>::View;
};

/// What a DynamicOutput refers to. Only generated code uses this.
template <typename T, int Rank>
struct PendingResult {
  FunctionRef<Result<T*>(Extents<Rank>)> allocator;
  std::optional<View<T, Rank>> view = std::nullopt;
};

/// A result whose shape depends on data, and which the kernel therefore allocates.
template <typename T, int Rank>
class DynamicOutput {
 public:
  explicit DynamicOutput(PendingResult<T, Rank>& result) : result_(&result) {}

  /// The last call decides the shape. Any but the first can only shrink it, and keeps the elements
  /// where they are, so a kernel can allocate for the worst case before it knows.
  Result<View<T, Rank>> allocate(Extents<Rank> shape) const {
    std::optional<View<T, Rank>>& view = result_->view;
    for (int dimension = 0; dimension < Rank; ++dimension) {
      if (shape[dimension] < 0) return kernel_error("a kernel's result has a negative size");
      if (view && shape[dimension] > view->shape[dimension]) {
        return kernel_error("a kernel's result cannot grow once it is allocated");
      }
    }
    const Result<T*> memory = view ? Result<T*>(view->data) : result_->allocator(shape);
    if (!memory) return memory.error();
    return view.emplace(*memory, shape);
  }

 private:
  PendingResult<T, Rank>* result_;
};

/// A Python list of numbers or tensors. It refers to its items, so use it only as a parameter.
template <typename T>
class List {
 public:
  constexpr List() = default;
  constexpr List(const T* first, Index count) : first_(first), count_(count) {}
  constexpr List(std::initializer_list<T> items)
      : List(items.begin(), static_cast<Index>(items.size())) {}

  constexpr Index size() const { return count_; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr const T& operator[](Index position) const { return first_[position]; }
  constexpr const T* begin() const { return first_; }
  constexpr const T* end() const { return first_ + count_; }

 private:
  const T* first_ = nullptr;
  Index count_ = 0;
};

}  // namespace ingot::INGOT_ABI

#endif
