// How a kernel's type lists its members, for code that treats all kernels alike.
#pragma once

#include <ingot/cpu/kernel_arguments.h>
#include <ingot/fourier.h>
#include <array>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>
#include "compiler/ir/buffer.h"
#include "compiler/ir/expr.h"

namespace ingot::compiler {

/// One spatial dimension of a convolution. `padding` comes before the input.
struct Window {
  Sym input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;

  std::array<Sym*, 6> sizes() { return {&input, &output, &kernel, &stride, &padding, &dilation}; }
  /// The output's size if the padding after the input were that before it.
  Sym symmetric_output() const {
    return floor_div(input + 2 * padding - dilation * (kernel - 1) - 1, stride) + 1;
  }
  bool is_pointwise() const {
    return kernel == 1 && stride == 1 && padding == 0 && input == output;
  }
};

/// A member, under the name that the support library has for it.
struct Field {
  using Member =
      std::variant<Sym*, Expr*, Pointer*, Shape*, Window*, bool*, Cell*, CacheType*, FourierKind*>;

  /// One that is not `needed` has its default value, or none that matters.
  template <typename T>
  Field(std::string_view name, T& member, bool needed = true)
      : name(name), member(&member), is_needed(needed) {}
  template <typename T>
  Field(std::string_view name, std::optional<T>& member)
      : name(name), member(member ? &*member : nullptr), is_needed(member.has_value()) {}

  std::string_view name;
  Member member;
  bool is_needed;
};

using Fields = std::vector<Field>;

inline Fields operator+(Fields front, const Fields& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace ingot::compiler
