// A tensor as a function from indices to a scalar expression, and the views that follow from it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

using Indices = Shape;
/// Dimension numbers, never negative. As a memory order: outermost first.
using Dims = std::vector<int>;

/// Costs nothing until a Builder stores it, so operators fuse by building on one another. Elements
/// have compute_type(dtype): those of a 16-bit float tensor are float32 until they are stored.
class Tensor {
 public:
  /// No tensor; the only state that converts to false.
  Tensor() = default;
  /// `element` is called once, and its result is converted to the compute type. It must not use the
  /// indices of another tensor or loop that is being built around it.
  Tensor(DType dtype, Shape shape, const std::function<Expr(const Indices&)>& element);
  /// A Python scalar. It has rank 0, and ranks below tensors in type promotion.
  static Tensor scalar(Expr value);

  explicit operator bool() const { return static_cast<bool>(body_); }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// `dim` may count from the end.
  Sym size(int dim) const { return shape_.at(dim < 0 ? dim + rank() : dim); }
  Sym elements() const { return element_count(shape_); }
  bool is_scalar() const { return is_scalar_; }

  /// The indices must be in bounds wherever the result is evaluated: see `branch`.
  Expr at(const Indices& indices) const;
  /// The element at indices_of(shape()).
  Expr body() const { return body_; }

 private:
  DType dtype_ = DType::kFloat32;
  Shape shape_;
  Expr body_;
  bool is_scalar_ = false;
};

/// The loop variables that all tensors of this shape share; 0 where the size is 1.
Indices indices_of(const Shape& shape);
Sym flatten(const Indices& indices, const Shape& shape);
Indices unflatten(Sym position, const Shape& shape);
/// `values` with `value` at, before or without position `dim`.
Indices with(Indices values, int dim, Sym value);
Indices inserted(Indices values, int dim, Sym value);
Indices without(Indices values, int dim);
/// 0, 1, ..., rank - 1.
Dims all_dims(int rank);
/// first, first + 1, ..., rank - 1.
Dims dims_from(int first, int rank);
/// All dimensions, with `from` taken out and put at position `to`.
Dims dims_moving(int rank, int from, int to);

Tensor full(DType dtype, Shape shape, Expr value);
/// An explicit conversion: it rounds to `dtype`, even if that is a 16-bit float.
Tensor convert(const Tensor& tensor, DType dtype);
/// As `convert`, even to its own type: a 16-bit float that was computed in float32 may lie between
/// two values of that type.
Tensor rounded(const Tensor& tensor, DType dtype);
/// The same elements with compute_type(tensor.dtype()) as their type.
Tensor widen(const Tensor& tensor);
Tensor reshape(const Tensor& tensor, Shape shape);
Tensor permute(const Tensor& tensor, const Dims& dims);
Tensor transpose(const Tensor& tensor, int first, int second);
Tensor unsqueeze(const Tensor& tensor, int dim);
Tensor select(const Tensor& tensor, int dim, Sym index);
Tensor narrow(const Tensor& tensor, int dim, Sym start, Sym length, Sym step = 1);
/// Broadcasts, checking nothing: see Builder::broadcast.
Tensor expand(const Tensor& tensor, Shape shape);

/// The reduction of `element` over all indices of `extents`, which may depend on outer indices.
Expr reduce_over(Reduction reduction, const Shape& extents,
                 const std::function<Expr(const Indices&)>& element);
inline Expr sum_over(const Shape& extents, const std::function<Expr(const Indices&)>& element) {
  return reduce_over(Reduction::kSum, extents, element);
}
Tensor reduce(Reduction reduction, const Tensor& tensor, const Dims& dims, bool keep_dims);

/// torch.result_type.
DType result_type(const std::vector<Tensor>& operands);

/// A tensor in memory.
struct Strided {
  Buffer* buffer = nullptr;
  Sym offset;
  Shape shape, strides;

  Sym offset_of(const Indices& indices) const;
  /// These two convert from and to the compute type.
  Expr at(const Indices& indices) const;
  Store store(const Indices& indices, Expr value, Expr condition = boolean(true)) const;
  Tensor tensor() const;
  Strided narrow(int dim, Sym start, Sym length) const;
  Pointer reading() const { return {buffer, offset, true, false}; }
  /// For a kernel that sets every element, and for one that also looks at what was there.
  Pointer writing() const { return {buffer, offset, false, true}; }
  Pointer updating() const { return {buffer, offset, true, true}; }
};

/// Where the tensor's elements are, if it is just a view of one buffer. That buffer has another
/// type than the tensor if it is a widened one. Dimensions of size 1 get stride 0.
std::optional<Strided> find_strided(const Tensor& tensor);
/// The strides of a tensor that is dense in `order`; row-major if that is empty.
Shape dense_strides(const Shape& shape, const Dims& order);
/// The memory order in which computing the tensor reads its largest operand straight through.
Dims natural_order(const Tensor& tensor);
/// Whether computing an element again costs about as much as loading it.
bool is_cheap(const Tensor& tensor);

}  // namespace ingot::compiler
