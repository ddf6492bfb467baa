// Operators that only pick elements, by indices that are known without looking at any tensor.
#include "compiler/operators/rules/views.h"

#include <algorithm>
#include <utility>

namespace ingot::compiler {
namespace {

using View = Tensor (*)(Operator&, const Tensor&);

/// `index`, counted from the end if it is negative.
Sym wrap_index(Sym index, Sym size) {
  return as_index(select(less(index, 0), integer(index + size), integer(index)));
}

Tensor reshape_view(Operator& op, const Tensor& self) {
  op.build.require_equal(self.elements(), element_count(op.shape()),
                         "a new shape must keep the number of elements");
  return reshape(self, op.shape());
}

Tensor squeeze_view(Operator& op, const Tensor& self) {
  // The rank of the result is fixed, so a dynamic size that was kept must not become 1.
  for (const int dim : op.has("dim") ? op.dims("dim", self.rank()) : all_dims(self.rank())) {
    if (self.rank() == 0 || self.size(dim) == 1) continue;
    op.build.require(~equal(self.size(dim), 1),
                     "a dimension that squeeze kept at export must not have size 1");
  }
  return reshape_view(op, self);
}

Tensor slice_between(const Tensor& self, int dim, Sym start, Sym end, Sym step) {
  const Sym size = self.size(dim);
  const auto clamp = [&](Sym bound) {
    return known_le(size, bound) ? size : min(max(wrap_index(bound, size), 0), size);
  };
  const Sym first = clamp(start);
  return narrow(self, dim, first, ceil_div(max(clamp(end) - first, 0), step), step);
}

Tensor slice_view(Operator& op, const Tensor& self) {
  const int dim = op.dim("dim", self.rank());
  op.build.require(less(0, op.size("step")), "the step of a slice must be positive");
  return slice_between(self, dim, op.has("start") ? op.size("start") : 0,
                       op.has("end") ? op.size("end") : self.size(dim), op.size("step"));
}

Tensor select_view(Operator& op, const Tensor& self) {
  const int dim = op.dim("dim", self.rank());
  const Sym index = wrap_index(op.size("index"), self.size(dim));
  op.build.require(is_inside(index, self.size(dim)), "an index is out of range");
  return select(self, dim, index);
}

Tensor narrow_view(Operator& op, const Tensor& self) {
  const int dim = op.dim("dim", self.rank());
  const Sym size = self.size(dim), length = op.size("length");
  const Expr given = cast(DType::kInt64, op.build.reused(op.tensor("start")).at({}));
  const Expr start = select(less(given, integer(0)), given + integer(size), given);
  op.build.require(less_equal(integer(0), start) & less_equal(0, length) &
                       less_equal(start, integer(size - length)),
                   "a narrowed range must lie within its dimension");
  return narrow(self, dim, start->reads_memory ? op.build.bind_size(start, size) : as_index(start),
                length);
}

Tensor diagonal_view(Operator& op, const Tensor& self) {
  const int rows = op.dim("dim1", self.rank()), columns = op.dim("dim2", self.rank());
  const Sym row = max(-op.size("offset"), 0), column = max(op.size("offset"), 0);
  Shape shape = without(without(self.shape(), std::max(rows, columns)), std::min(rows, columns));
  shape.push_back(max(min(self.size(rows) - row, self.size(columns) - column), 0));
  return {self.dtype(), shape, [&](const Indices& index) {
            Indices source;
            auto next = index.begin();
            for (int dim = 0; dim < self.rank(); ++dim) {
              const bool is_diagonal = dim == rows || dim == columns;
              source.push_back(is_diagonal ? index.back() + (dim == rows ? row : column) : *next++);
            }
            return self.at(source);
          }};
}

Tensor unfold_view(Operator& op, const Tensor& self) {
  const Sym size = op.size("size"), step = op.size("step");
  if (self.rank() == 0) return expand(self, {min(size, 1)});
  const int dim = op.dim("dimension", self.rank());
  op.build.require(less_equal(size, self.size(dim)) & less(0, step),
                   "a window must fit in its dimension");
  const Tensor source = known_le(size, step) ? self : op.build.reused(self);
  const Shape windows = with(self.shape(), dim, floor_div(self.size(dim) - size, step) + 1);
  return {
      self.dtype(), inserted(windows, self.rank(), size), [&](const Indices& index) {
        return source.at(with(without(index, self.rank()), dim, index[dim] * step + index.back()));
      }};
}

Tensor strided_view(Operator& op, const Tensor& self) {
  const Strided window{nullptr, op.has("storage_offset") ? op.size("storage_offset") : 0,
                       op.sizes("size"), op.sizes("stride")};
  if (self.rank() != 1 || window.shape.size() != window.strides.size()) {
    decline("the layout of its storage is not known");
  }
  Expr fits = less_equal(0, window.offset);
  Indices last;
  for (std::size_t dim = 0; dim < window.shape.size(); ++dim) {
    fits = fits & less_equal(0, window.strides[dim]);
    last.push_back(window.shape[dim] - 1);
  }
  fits = fits & less(window.offset_of(last), self.size(0));
  op.build.require(fits | equal(element_count(window.shape), 0),
                   "a strided view must lie within its storage");
  const Tensor storage = op.build.reused(self);
  return {self.dtype(), window.shape,
          [&](const Indices& index) { return storage.at({window.offset_of(index)}); }};
}

Tensor expand_view(Operator& op, const Tensor& self) {
  return op.build.broadcast(self, op.shape());
}

Tensor permute_view(Operator& op, const Tensor& self) {
  return permute(self, op.dims("dims", self.rank()));
}

Tensor reverse_dims(Operator& /*op*/, const Tensor& self) {
  Dims dims = all_dims(self.rank());
  std::ranges::reverse(dims);
  return permute(self, dims);
}

Tensor transpose_view(Operator& op, const Tensor& self) {
  const auto dim = [&](int position) {
    return op.dim(op.node.arguments.at(position).name, self.rank());
  };
  return transpose(self, dim(1), dim(2));
}

Tensor transpose_matrices(Operator& op, const Tensor& self) {
  if (op.name() != "mT" && is_complex(self.dtype())) decline("complex operands are not supported");
  return self.rank() < 2 ? self : transpose(self, self.rank() - 2, self.rank() - 1);
}

Tensor move_dims(Operator& op, const Tensor& self) {
  if (self.rank() == 0) return self;
  const Dims from = op.dims("source", self.rank()), to = op.dims("destination", self.rank());
  Dims rest = all_dims(self.rank()), order;
  for (const int dim : from) std::erase(rest, dim);
  auto next = rest.begin();
  for (int dim = 0; dim < self.rank(); ++dim) {
    const auto moved = std::ranges::find(to, dim);
    order.push_back(moved == to.end() ? *next++ : from.at(moved - to.begin()));
  }
  return permute(self, order);
}

int split_dim(Operator& op, int rank) {
  if (op.name() == "hsplit") return rank == 1 ? 0 : 1;
  if (op.name() == "vsplit") return 0;
  return op.name() == "dsplit" ? 2 : op.dim("dim", rank);
}

/// Consecutive pieces of the recorded sizes.
Results split(Operator& op) {
  const Tensor self = op.self();
  const int dim = split_dim(op, self.rank());
  std::vector<Tensor> pieces;
  Sym start;
  for (int piece = 0; piece < std::ssize(op.node.results); ++piece) {
    const Sym length = op.shape(piece).at(dim);
    Expr fits = less_equal(0, length);
    if (op.has("chunks") || op.overload() == "Tensor")
      fits = less(0, length) | equal(self.size(dim), 0);
    if (op.overload() == "Tensor") fits = fits & less_equal(length, op.size("split_size"));
    op.build.require(fits, "a split must give as many pieces as it did at export");
    pieces.push_back(narrow(self, dim, start, length));
    start += length;
  }
  op.build.require_equal(start, self.size(dim), "the pieces of a split must add up to the whole");
  return pieces;
}

Results split_at_indices(Operator& op) {
  const Tensor self = op.self();
  const int dim = split_dim(op, self.rank());
  Shape ends = op.sizes("indices");
  ends.push_back(self.size(dim));
  std::vector<Tensor> pieces;
  Sym start;
  for (const Sym end : ends) {
    pieces.push_back(slice_between(self, dim, std::exchange(start, end), end, 1));
  }
  return pieces;
}

/// The tensor holds the places, or else is the number of pieces.
Results split_at_tensor(Operator& op) {
  const Tensor self = op.self(), given = op.build.reused(op.tensor("tensor_indices_or_sections"));
  const int dim = op.dim("dim", self.rank());
  const Sym size = self.size(dim);
  const std::int64_t count = std::ssize(op.node.results);
  op.build.require(
      given.rank() == 0 ? equal(given.at({}), integer(count)) : equal(given.size(0) + 1, count),
      "a split must give as many pieces as it did at export");
  const auto end_of = [&](std::int64_t piece) {
    if (piece + 1 == count) return size;
    if (given.rank() == 0)
      return floor_div(size, count) * (piece + 1) + min(mod(size, count), piece + 1);
    const Expr place = given.at({piece}), zero = integer(0);
    return op.build.bind_size(
        minimum(maximum(select(less(place, zero), place + integer(size), place), zero),
                integer(size)),
        size);
  };
  std::vector<Tensor> pieces;
  Sym start;
  for (std::int64_t piece = 0; piece < count; ++piece) {
    const Sym end = end_of(piece);
    pieces.push_back(narrow(self, dim, start, max(end - start, 0)));
    start = end;
  }
  return pieces;
}

Results unbind(Operator& op) {
  const Tensor self = op.self();
  const int dim = op.dim("dim", self.rank());
  const std::int64_t count = std::ssize(op.node.results);
  op.build.require_equal(self.size(dim), count,
                         "unbind must give as many pieces as it did at export");
  std::vector<Tensor> pieces;
  for (std::int64_t piece = 0; piece < count; ++piece) pieces.push_back(select(self, dim, piece));
  return pieces;
}

Results broadcast_tensors(Operator& op) {
  std::vector<Tensor> tensors = op.tensors("tensors");
  const Shape shape = op.build.broadcast_shape(tensors);
  for (Tensor& tensor : tensors) tensor = op.build.broadcast(tensor, shape);
  return tensors;
}

Results meshgrid(Operator& op) {
  std::vector<Tensor> tensors = op.tensors("tensors");
  const int rank = static_cast<int>(tensors.size());
  const bool swaps = rank > 1 && op.has("indexing") && op.text("indexing") == "xy";
  for (int k = 0; k < rank; ++k) {
    const Shape line = with(Shape(rank, 1), swaps && k < 2 ? 1 - k : k, tensors[k].elements());
    tensors[k] = op.build.broadcast(reshape(tensors[k], line), op.shape(k));
  }
  return tensors;
}

Rule reading(View view) {
  return [view](Operator& op) { return view(op, op.self()); };
}

/// `self`, with `src` in place of the elements that `view` picks.
Rule writing(View view) {
  return [view](Operator& op) {
    const Strided target = op.updatable("self");
    const Tensor window = view(op, target.tensor());
    if (window.elements() == 0) return target.tensor();
    const Tensor source = op.tensor("src");
    const std::optional<Strided> place = find_strided(window);
    if (!place || source.rank() > window.rank()) decline("'src' does not fit the view");
    op.build.assign(*place, op.build.broadcast(source, window.shape()));
    return target.tensor();
  };
}

/// Zeros, with the gradient in place of the elements that `view` picks.
Rule gradient_of(View view) {
  return [view](Operator& op) {
    const Strided target = op.build.copy_of(full(op.dtype(), op.sizes("input_sizes"), integer(0)));
    const Tensor window = view(op, target.tensor());
    if (window.elements() == 0) return target.tensor();
    const std::optional<Strided> place = find_strided(window);
    if (!place || op.self().rank() > window.rank()) decline("the gradient does not fit the view");
    op.build.assign(*place, op.build.broadcast(op.self(), window.shape()));
    return target.tensor();
  };
}

}  // namespace

Tensor move_dim(const Tensor& tensor, int from, int to) {
  return permute(tensor, dims_moving(tensor.rank(), from, to));
}

void add_view_rules(OperatorTable& table) {
  const Rule unchanged = [](Operator& op) { return op.self(); };
  table.add("alias detach lift_fresh", kMayReturnOperand | kIdle, unchanged);
  table.add("alias_copy detach_copy lift_fresh_copy resolve_conj resolve_neg", kIdle, unchanged);
  table.add("clone", kIdle | kNeverRaises, unchanged);
  table.add("contiguous", kMayReturnOperand | kViewOrCopy | kIdle, unchanged);
  table.add("view.default", kIdle | kReshapes, reading(reshape_view));
  table.add("view_copy.default _reshape_copy unsqueeze_copy", reading(reshape_view));
  table.add("view_as", kIdle, reading(reshape_view));
  table.add("_unsafe_view", kView | kIdle | kReshapes, reading(reshape_view));
  table.add("reshape flatten", kViewOrCopy | kIdle | kReshapes, reading(reshape_view));
  table.add("reshape_as ravel", kViewOrCopy | kIdle, reading(reshape_view));
  table.add("unflatten unsqueeze", kReshapes, reading(reshape_view));
  table.add("atleast_1d.default atleast_2d.default atleast_3d.default", kViewsOfList,
            reading(reshape_view));
  table.add("squeeze squeeze_copy", reading(squeeze_view));
  table.add("expand", kIdle | kReshapes | kBroadcasts, reading(expand_view));
  table.add("expand_copy", reading(expand_view));
  table.add("expand_as", kIdle, reading(expand_view));
  table.add("broadcast_to", kIdle | kBroadcasts, reading(expand_view));
  table.add("permute", kPermutes, reading(permute_view));
  table.add("permute_copy", reading(permute_view));
  table.add("transpose", kPermutes, reading(transpose_view));
  table.add("transpose_copy swapaxes swapdims", reading(transpose_view));
  table.add("t numpy_T", kPermutes, reading(reverse_dims));
  table.add("t_copy", reading(reverse_dims));
  table.add("mT", kPermutes, reading(transpose_matrices));
  table.add("mH matrix_H adjoint", kConjugates, reading(transpose_matrices));
  table.add("movedim moveaxis", reading(move_dims));
  table.add("slice.Tensor", kIdle | kPicks, reading(slice_view));
  table.add("slice_copy", reading(slice_view));
  table.add("select.int", kReshapes | kPicks, reading(select_view));
  table.add("select_copy", reading(select_view));
  table.add("narrow narrow_copy", reading(narrow_view));
  table.add("diagonal diagonal_copy linalg_diagonal", reading(diagonal_view));
  table.add("unfold unfold_copy", reading(unfold_view));
  table.add("as_strided", kIndexesStorage, reading(strided_view));

  table.add("slice_scatter", writing(slice_view));
  table.add("select_scatter", writing(select_view));
  table.add("diagonal_scatter", writing(diagonal_view));
  table.add("slice_backward", gradient_of(slice_view));
  table.add("diagonal_backward", gradient_of(diagonal_view));

  table.add("split split_with_sizes chunk tensor_split.sections hsplit.int vsplit.int dsplit.int",
            kSplits, split);
  table.add("split_copy split_with_sizes_copy", split);
  table.add("unsafe_split unsafe_split_with_sizes unsafe_chunk", kView | kSplits, split);
  table.add("tensor_split.indices hsplit.array vsplit.array dsplit.array", kSplits,
            split_at_indices);
  table.add("tensor_split.tensor_indices_or_sections", kSplits, split_at_tensor);
  table.add("unbind", kSplits, unbind);
  table.add("unbind_copy", unbind);
  table.add("broadcast_tensors", kViewsOfList, broadcast_tensors);
  table.add("meshgrid", kViewsOfList, meshgrid);

  // These have no rule, since passes turn them into those above.
  table.add("atleast_1d atleast_2d atleast_3d cartesian_prod", kViewsOfList);
  table.add("as_strided_copy as_strided_scatter _reshape_alias", kIndexesStorage);
  table.add("detach_ requires_grad_", kMarksInPlace);
  table.add("positive", kMayReturnOperand | kIdle);
  table.add("to_dense", kMayReturnOperand);
}

}  // namespace ingot::compiler
