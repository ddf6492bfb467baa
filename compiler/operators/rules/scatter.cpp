// Operators that write at indices that are data.
#include <algorithm>

#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

Strided at_least_1d(const Strided& memory) {
  return memory.shape.empty() ? Strided{memory.buffer, memory.offset, {1}, {1}} : memory;
}

std::optional<Reduction> accumulation(Operator& op) {
  return op.flag("accumulate") ? std::optional(Reduction::kSum) : std::nullopt;
}

std::optional<Reduction> reduction_of(Operator& op) {
  if (op.name().ends_with("_add")) return Reduction::kSum;
  if (!op.has("reduce")) return std::nullopt;
  return reduction_named(op.text("reduce"));
}

/// Memory with the elements of `self`. A sum in a 16-bit float would soon stop growing.
Strided accumulator_of(Operator& op) {
  const bool widens = reduction_of(op) && op.dtype() != compute_type(op.dtype());
  return widens ? op.build.copy_of(widen(op.self())) : op.updatable("self");
}

/// Scatters as the arguments `reduce` and `include_self` say, and returns the outcome.
Tensor scatter_reduced(Operator& op, const Strided& self, const Selection& selection,
                       const Tensor& values) {
  const Strided target = at_least_1d(self);
  const std::optional<Reduction> reduction = reduction_of(op);
  const DType dtype = compute_type(op.dtype());
  const bool keeps_self = !op.has("include_self") || op.flag("include_self");
  if (reduction && !keeps_self) {
    scatter(op.build, target, selection,
            full(dtype, selection.shape, identity_of(*reduction, dtype)));
  }
  scatter(op.build, target, selection, values, reduction);
  if (!op.has("reduce") || op.text("reduce") != "mean") return self.tensor();

  if (dtype == DType::kBool) decline("bool has no mean");
  const Strided counts = op.build.copy_of(full(DType::kInt64, target.shape, boolean(keeps_self)));
  scatter(op.build, counts, selection, full(DType::kInt64, selection.shape, integer(1)),
          Reduction::kSum);
  const Tensor means(op.dtype(), target.shape, [&](const Indices& index) {
    const Expr sum = target.at(index), count = cast(dtype, maximum(counts.at(index), integer(1)));
    return is_integer(dtype) ? function("floor_divide", {sum, count}) : sum / count;
  });
  return reshape(means, self.shape);
}

/// `x[mask] = value` for a single value needs no list of positions. Absent for any other form.
Tensor fill_by_mask(Operator& op) {
  const std::vector<Tensor> indices = op.tensors("indices");
  const auto is_given = [](const Tensor& index) { return static_cast<bool>(index); };
  const auto mask = std::ranges::find_if(indices, is_mask);
  const Tensor self = op.self(), value = op.tensor("values");
  if (mask == indices.end() || std::ranges::count_if(indices, is_given) > 1) return {};
  const auto first = static_cast<int>(mask - indices.begin());
  if (value.elements() != 1 || first + mask->rank() > self.rank()) return {};
  Shape shape = mask->shape();
  shape.resize(self.rank() - first, 1);
  const Tensor where = op.build.broadcast(reshape(*mask, shape), self.shape());
  const Tensor filler = op.build.broadcast(convert(reshape(value, {}), self.dtype()), self.shape());
  return {self.dtype(), self.shape(), [&](const Indices& index) {
            const Expr before = self.at(index), given = filler.at(index);
            return select(cast(DType::kBool, where.at(index)),
                          op.flag("accumulate") ? before + given : given, before);
          }};
}

Tensor add_where_masked(Operator& op) {
  if (op.self().elements() == 0) return op.self();
  const Strided target = op.updatable("self");
  const Selection selection = select_clamped(op.build, target.shape, op.tensors("indices"));
  const Tensor terms = op.build.map(
      op.dtype(), {op.tensor("mask"), op.tensor("values")},
      [](const std::vector<Expr>& x) { return select(x[0], x[1], constant(x[1].dtype(), 0)); });
  scatter(op.build, target, selection, op.build.broadcast(terms, selection.shape), Reduction::kSum);
  return target.tensor();
}

Tensor index_put(Operator& op) {
  if (Tensor filled = fill_by_mask(op)) return filled;
  const Strided target = op.updatable("self");
  const Selection selection =
      select_by_tensors(op.build, target.shape, op.tensors("indices"), Negative::kWraps);
  Tensor values = op.tensor("values");
  while (values.rank() > std::ssize(selection.shape)) {
    op.build.require_equal(values.size(0), 1, "the values must fit the indexed elements");
    values = select(values, 0, 0);
  }
  scatter(op.build, target, selection, op.build.broadcast(values, selection.shape),
          accumulation(op));
  return target.tensor();
}

Tensor scatter_along(Operator& op) {
  if (op.tensor("index").elements() == 0) return op.self();
  const Strided self = accumulator_of(op);
  const Tensor index = at_least_1d(op.build.reused(op.tensor("index")));
  const Selection selection =
      select_along(op.build, at_least_1d(self).shape, op.dim("dim", index.rank()), index);
  const Tensor values = op.has("src") ? at_least_1d(op.tensor("src"))
                                      : full(op.dtype(), index.shape(), op.scalar("value"));
  if (values.rank() != index.rank()) decline("the index has another rank than the source");
  for (int dim = 0; dim < index.rank(); ++dim) {
    op.build.require(less_equal(index.size(dim), values.size(dim)) | equal(index.elements(), 0),
                     "the index must not be larger than the source");
  }
  return scatter_reduced(op, self, selection, values);
}

/// index_add, index_copy, index_fill and index_reduce.
Tensor scatter_slices(Operator& op) {
  const Strided self = accumulator_of(op);
  const Shape shape = at_least_1d(self).shape;
  const bool fills = op.has("value");
  const Selection selection = select_slices(
      op.build, shape, op.dim("dim", static_cast<int>(shape.size())),
      flattened(op.build.reused(op.tensor("index"))), fills ? Negative::kWraps : Negative::kFails);
  Tensor values = convert(op.tensor(fills ? "value" : "source"), op.dtype());
  if (values.rank() > std::ssize(shape)) decline("the source has too many dimensions");
  values = op.build.broadcast(values, selection.shape);
  if (op.has("alpha")) {
    values = op.build.map(op.dtype(), {values}, [&](const std::vector<Expr>& value) {
      return value[0] * cast(value[0].dtype(), op.scalar("alpha"));
    });
  }
  return scatter_reduced(op, self, selection, values);
}

Tensor put(Operator& op) {
  const Strided self = op.updatable("self"), target = at_least_1d(self);
  const Tensor index = flattened(op.tensor("index")), values = flattened(op.tensor("source"));
  op.build.require_equal(index.size(0), values.size(0), "each index must have a value");
  Selection selection =
      select_slices(op.build, {element_count(self.shape)}, 0, index, Negative::kWraps);
  selection.locate = [&, flat = selection.locate](const Indices& at) {
    const Sym position = flat(at)[0];
    // The only element is at 0 in every dimension, but its index must still be checked.
    return element_count(self.shape) == 1 ? Indices(target.shape.size(), position)
                                          : unflatten(position, self.shape);
  };
  scatter(op.build, target, selection, values, accumulation(op));
  return self.tensor();
}

Tensor masked_scatter(Operator& op) {
  const Shape shape = op.build.broadcast_shape({op.self(), op.tensor("mask")});
  const Tensor self = op.build.broadcast(op.self(), shape);
  const Tensor mask =
      op.build.broadcast(op.build.reused(convert(op.tensor("mask"), DType::kBool)), shape);
  const Tensor source = flattened(op.build.reused(op.tensor("source")));
  const Tensor totals = running_totals(op.build, flattened(mask));
  op.build.require(less_equal(totals.at({self.elements()}), integer(source.size(0))),
                   "the source must have an element for each that the mask sets");
  return {self.dtype(), shape, [&](const Indices& index) {
            const Sym position = as_index(totals.at({flatten(index, shape)}), source.size(0) + 1);
            return branch(mask.at(index), source.at({position}), self.at(index));
          }};
}

Tensor masked_scatter_gradient(Operator& op) {
  const Tensor mask = flattened(op.build.broadcast(
      op.build.reused(convert(op.tensor("mask"), DType::kBool)), op.self().shape()));
  const Tensor totals = running_totals(op.build, mask), g = flattened(op.self());
  const Sym size = element_count(op.sizes("sizes"));
  const Strided source = op.build.copy_of(full(op.dtype(), {size}, integer(0)));
  op.build.loop(mask.shape(), {0}, [&](const Indices& index) {
    const Sym position = as_index(totals.at(index), mask.size(0) + 1);
    return std::vector{
        source.store({position}, g.at(index), mask.at(index) & less(position, size))};
  });
  return reshape(source.tensor(), op.sizes("sizes"));
}

/// Shrinks the rows that are looked up to a greatest norm.
Tensor renormalize_rows(Operator& op) {
  const Strided table = op.updatable("self");
  const Selection picked =
      select_slices(op.build, table.shape, 0, flattened(op.tensor("indices")), Negative::kWraps);
  const Tensor rows = op.build.copy_of(gather(op.build, table.tensor(), picked)).tensor();
  const Tensor norms = op.build.realize(vector_norm(rows, op.real("norm_type"), {1}, true));
  scatter(op.build, table, picked,
          map_as(op.build, rows.dtype(), {rows, norms}, [&](Expr x, Expr norm) {
            const Expr limit = number_like(x, op.real("max_norm"));
            return select(less(limit, norm), x * (limit / (norm + 1e-7)), x);
          }));
  return table.tensor();
}

}  // namespace

Reduction reduction_named(std::string_view name) {
  if (name == "sum" || name == "add" || name == "mean") return Reduction::kSum;
  if (name == "prod" || name == "multiply") return Reduction::kProduct;
  if (name == "amax" || name == "max") return Reduction::kMaximum;
  if (name == "amin" || name == "min") return Reduction::kMinimum;
  decline("this reduction is not supported");
}

void add_scatter_rules(OperatorTable& table) {
  table.add("masked_scatter_backward", masked_scatter_gradient);
  table.add("embedding_renorm", renormalize_rows);
  table.add("index_put _unsafe_index_put _index_put_impl", index_put);
  table.add("_unsafe_masked_index_put_accumulate", add_where_masked);
  table.add("scatter scatter_add scatter_reduce", scatter_along);
  table.add("index_add index_copy index_fill index_reduce", scatter_slices);
  table.add("put", put);
  table.add("masked_scatter", masked_scatter);
}

}  // namespace ingot::compiler
