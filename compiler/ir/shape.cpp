#include "compiler/ir/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

namespace ingot::compiler {

Shape Shape::between(std::ptrdiff_t start, std::ptrdiff_t stop) const {
  if (start < 0 || start > stop || stop > rank())
    throw std::out_of_range(fmt::format("{} has too few dimensions", to_string(*this)));
  return {begin() + start, begin() + stop};
}

Sym element_count(const Shape& shape) {
  Sym count = 1;
  for (const Sym size : shape) count *= size;
  return count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const Sym size : shape) sizes.push_back(to_string(size));
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace ingot::compiler
