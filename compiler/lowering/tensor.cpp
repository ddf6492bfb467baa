#include "compiler/lowering/tensor.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "compiler/ir/context.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

int category_of(DType dtype) {
  if (is_complex(dtype)) return 3;
  return is_floating(dtype) ? 2 : static_cast<int>(is_integer(dtype));
}

/// Operands of a lower rank in the order of promotion only count if they are of a higher category.
std::optional<DType> combine_ranks(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (category_of(*lower) <= category_of(*higher)) return higher;
  if (is_floating(*higher)) return promote(*higher, DType::kComplex64);
  return lower;
}

DType default_type(DType dtype) {
  if (is_complex(dtype)) return DType::kComplex64;
  return is_floating(dtype) ? DType::kFloat32 : dtype;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, const std::function<Expr(const Indices&)>& element)
    : dtype_(dtype), shape_(std::move(shape)) {
  // An empty tensor reads nothing, so no rule needs to make sense of its indices.
  const bool is_empty = std::ranges::count(shape_, Sym(0)) > 0;
  body_ = cast(compute_type(dtype), is_empty ? boolean(false) : element(indices_of(shape_)));
}

Tensor Tensor::scalar(Expr value) {
  Tensor tensor = full(value.dtype(), {}, value);
  tensor.is_scalar_ = true;
  return tensor;
}

Expr Tensor::at(const Indices& indices) const {
  invariant(indices.size() == shape_.size(), "a tensor is indexed with the wrong rank");
  const Indices own = indices_of(shape_);
  Substitution substitution;
  for (std::size_t dim = 0; dim < own.size(); ++dim) {
    const std::optional<Symbol> axis = own[dim].symbol();
    if (axis && own[dim] != indices[dim]) substitution.emplace_back(*axis, indices[dim]);
  }
  return substitute(body_, substitution);
}

Indices indices_of(const Shape& shape) {
  struct Axes : std::map<std::pair<std::size_t, std::int64_t>, Sym> {};
  auto& axes = CompilerContext::state<Axes>();
  Indices indices;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    const auto [entry, is_new] = axes.try_emplace({dim, shape[dim].id()});
    if (is_new && shape[dim] != 1) entry->second = Symbol::axis(shape[dim]);
    indices.push_back(entry->second);
  }
  return indices;
}

Sym flatten(const Indices& indices, const Shape& shape) {
  Sym position;
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    position = position * shape[dim] + indices[dim];
  return position;
}

Indices unflatten(Sym position, const Shape& shape) {
  Indices indices(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](Sym size) { return size != 1; });
  for (auto dim = std::ssize(shape) - 1; dim >= outermost - shape.begin(); --dim) {
    indices[dim] = dim == outermost - shape.begin() ? position : mod(position, shape[dim]);
    position = floor_div(position, shape[dim]);
  }
  return indices;
}

Indices with(Indices values, int dim, Sym value) {
  values.at(dim) = value;
  return values;
}

Indices inserted(Indices values, int dim, Sym value) {
  invariant(dim >= 0 && dim <= std::ssize(values), "no such dimension");
  values.insert(values.begin() + dim, value);
  return values;
}

Indices without(Indices values, int dim) {
  invariant(dim >= 0 && dim < std::ssize(values), "no such dimension");
  values.erase(values.begin() + dim);
  return values;
}

Dims all_dims(int rank) { return dims_from(0, rank); }

Dims dims_from(int first, int rank) {
  invariant(first >= 0 && first <= rank, "no such dimension");
  Dims dims(rank - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Dims dims_moving(int rank, int from, int to) {
  invariant(std::min(from, to) >= 0 && std::max(from, to) < rank, "no such dimension");
  Dims dims = all_dims(rank);
  dims.erase(dims.begin() + from);
  dims.insert(dims.begin() + to, from);
  return dims;
}

Tensor full(DType dtype, Shape shape, Expr value) {
  return {dtype, std::move(shape), [&](const Indices&) { return cast(dtype, value); }};
}

Tensor convert(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype && !tensor.is_scalar() ? tensor : rounded(tensor, dtype);
}

Tensor rounded(const Tensor& tensor, DType dtype) {
  return {dtype, tensor.shape(), [&](const Indices&) { return cast(dtype, tensor.body()); }};
}

Tensor widen(const Tensor& tensor) { return convert(tensor, compute_type(tensor.dtype())); }

Tensor reshape(const Tensor& tensor, Shape shape) {
  if (shape == tensor.shape()) return tensor;
  return {tensor.dtype(), shape, [&](const Indices& index) {
            // Runs of dimensions with equal products map to each other alone, which spares the
            // simplifier from taking one large sum apart.
            Indices source;
            const Shape& old = tensor.shape();
            std::ptrdiff_t from = 0, to = 0;
            while (from < std::ssize(old)) {
              std::ptrdiff_t from_end = from + 1, to_end = to;
              Sym old_size = old[from], new_size = 1;
              while (old_size != new_size &&
                     (from_end < std::ssize(old) || to_end < std::ssize(shape))) {
                const bool grows_new =
                    from_end == std::ssize(old) ||
                    (to_end < std::ssize(shape) && new_size.hint() < old_size.hint());
                grows_new ? new_size *= shape[to_end++] : old_size *= old[from_end++];
              }
              const Sym position = flatten(index.between(to, to_end), shape.between(to, to_end));
              for (const Sym part : unflatten(position, old.between(from, from_end))) {
                source.push_back(part);
              }
              from = from_end;
              to = to_end;
            }
            return tensor.at(source);
          }};
}

Tensor permute(const Tensor& tensor, const Dims& dims) {
  Shape shape;
  for (const int dim : dims) shape.push_back(tensor.size(dim));
  return {tensor.dtype(), shape, [&](const Indices& index) {
            Indices source(index.size());
            for (std::size_t dim = 0; dim < dims.size(); ++dim) source.at(dims[dim]) = index[dim];
            return tensor.at(source);
          }};
}

Tensor transpose(const Tensor& tensor, int first, int second) {
  if (first == second) return tensor;
  Dims dims = all_dims(tensor.rank());
  std::swap(dims.at(first), dims.at(second));
  return permute(tensor, dims);
}

Tensor unsqueeze(const Tensor& tensor, int dim) {
  return {tensor.dtype(), inserted(tensor.shape(), dim, 1),
          [&](const Indices& index) { return tensor.at(without(index, dim)); }};
}

Tensor select(const Tensor& tensor, int dim, Sym index) {
  return {tensor.dtype(), without(tensor.shape(), dim),
          [&](const Indices& rest) { return tensor.at(inserted(rest, dim, index)); }};
}

Tensor narrow(const Tensor& tensor, int dim, Sym start, Sym length, Sym step) {
  return {tensor.dtype(), with(tensor.shape(), dim, length), [&](const Indices& index) {
            return tensor.at(with(index, dim, start + index[dim] * step));
          }};
}

Tensor expand(const Tensor& tensor, Shape shape) {
  if (shape == tensor.shape()) return tensor;
  invariant(std::ssize(shape) >= tensor.rank(), "a broadcast drops dimensions");
  return {tensor.dtype(), std::move(shape),
          [&](const Indices& index) { return tensor.at(index.last(tensor.rank())); }};
}

Expr reduce_over(Reduction reduction, const Shape& extents,
                 const std::function<Expr(const Indices&)>& element) {
  std::vector<Symbol> axes;
  Indices indices(extents.size());
  for (std::size_t dim = 0; dim < extents.size(); ++dim) {
    if (extents[dim] == 1) continue;
    axes.push_back(Symbol::axis(extents[dim]));
    indices[dim] = axes.back();
  }
  return reduce(reduction, std::move(axes), element(indices));
}

Tensor reduce(Reduction reduction, const Tensor& tensor, const Dims& dims, bool keep_dims) {
  Shape kept = tensor.shape(), extents, squeezed;
  Dims reduced;  // In memory order, so that the innermost loop reads straight through.
  for (const int dim : natural_order(tensor)) {
    if (std::ranges::count(dims, dim) == 0) continue;
    reduced.push_back(dim);
    extents.push_back(std::exchange(kept[dim], 1));
  }
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (std::ranges::count(dims, dim) == 0) squeezed.push_back(kept[dim]);
  }
  const Tensor result(tensor.dtype(), kept, [&](Indices index) {
    return reduce_over(reduction, extents, [&](const Indices& inner) {
      for (std::size_t k = 0; k < reduced.size(); ++k) index[reduced[k]] = inner[k];
      return tensor.at(index);
    });
  });
  return keep_dims ? result : reshape(result, squeezed);
}

DType result_type(const std::vector<Tensor>& operands) {
  std::array<std::optional<DType>, 3> ranks;  // With dimensions, without, and Python's scalars.
  for (const Tensor& operand : operands) {
    if (!operand) continue;
    std::optional<DType>& so_far = ranks[operand.is_scalar() ? 2 : operand.rank() == 0 ? 1 : 0];
    const DType dtype = operand.is_scalar() ? default_type(operand.dtype()) : operand.dtype();
    so_far = so_far ? promote(*so_far, dtype) : dtype;
  }
  return combine_ranks(ranks[0], combine_ranks(ranks[1], ranks[2])).value();
}

}  // namespace ingot::compiler
