// A symbolic integer for each dimension of a tensor: its sizes, its strides or an element's
// indices.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "compiler/ir/sym.h"

namespace ingot::compiler {

/// Ranks come from the archive, so asking for a dimension that is not there throws
/// std::out_of_range.
class Shape : public std::vector<Sym> {
 public:
  using vector::vector;

  Sym& operator[](std::size_t dim) { return at(dim); }
  const Sym& operator[](std::size_t dim) const { return at(dim); }
  Sym& front() { return at(0); }
  const Sym& front() const { return at(0); }
  Sym& back() { return at(size() - 1); }
  const Sym& back() const { return at(size() - 1); }

  Shape first(std::ptrdiff_t count) const { return between(0, count); }
  Shape last(std::ptrdiff_t count) const { return between(rank() - count, rank()); }
  Shape without_first(std::ptrdiff_t count) const { return between(count, rank()); }
  Shape without_last(std::ptrdiff_t count) const { return between(0, rank() - count); }
  /// The dimensions in [start, stop).
  Shape between(std::ptrdiff_t start, std::ptrdiff_t stop) const;

 private:
  std::ptrdiff_t rank() const { return end() - begin(); }
};

Sym element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
std::string to_string(const Shape& shape);

}  // namespace ingot::compiler
