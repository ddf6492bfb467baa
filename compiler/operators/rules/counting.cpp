// Operators that count elements. For most of them the count is the size of a result.
#include "compiler/ir/error.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/sorting.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

/// The reduction of a whole tensor, as a load.
/// One more than the greatest of `labels`, but at least `least`.
Sym count_labels(Builder& build, const Tensor& labels, Sym least) {
  const Expr greatest = reduce_all(build, Reduction::kMaximum, convert(labels, DType::kInt64));
  return build.bind_size(maximum(greatest + 1.0, integer(least)), std::nullopt);
}

Tensor nonzero(Operator& op) {
  const Tensor self = op.self();
  if (self.rank() == 0) {
    return full(DType::kInt64, {nonzero_positions(op.build, self).size(0), 0}, integer(0));
  }
  std::vector<Tensor> columns = nonzero_indices(op.build, self);
  for (Tensor& column : columns) column = unsqueeze(column, 1);
  return concatenate(op.build, columns, 1);
}

Tensor nonzero_static(Operator& op) {
  const Tensor found = nonzero(op);
  return {DType::kInt64, {op.size("size"), found.size(1)}, [&](const Indices& index) {
            return branch(less(index[0], found.size(0)), found.at(index), op.scalar("fill_value"));
          }};
}

Tensor masked_select(Operator& op) {
  const Shape shape = op.build.broadcast_shape({op.self(), op.tensor("mask")});
  const Tensor self = flattened(op.build.broadcast(op.build.reused(op.self()), shape));
  const Tensor positions =
      nonzero_positions(op.build, op.build.broadcast(op.tensor("mask"), shape));
  return {self.dtype(), positions.shape(), [&](const Indices& index) {
            return self.at({as_index(positions.at(index), self.size(0))});
          }};
}

/// Whether each row of a matrix differs from the one before it. The first does.
Tensor starts_of_runs(Builder& build, const Tensor& rows) {
  if (rows.size(0) == 0) return full(DType::kBool, {0}, boolean(false));
  const Strided starts = build.copy_of(full(DType::kBool, {rows.size(0)}, boolean(true)));
  const Sym later = max(rows.size(0) - 1, 0);
  build.assign(
      starts.narrow(0, 1, later),
      {DType::kBool, {later}, [&](const Indices& row) {
         return reduce_over(Reduction::kMaximum, {rows.size(1)}, [&](const Indices& column) {
           return ~equal(rows.at({row[0], column[0]}), rows.at({row[0] + 1, column[0]}));
         });
       }});
  return starts.tensor();
}

/// The distinct slices, which of them each slice is, and how often each occurs.
Results unique(Operator& op) {
  const Tensor self = op.has("dim") ? at_least_1d(op.self()) : flattened(op.self());
  const int dim = op.has("dim") ? op.dim("dim", self.rank()) : 0;
  const Sym size = self.size(dim);
  const Shape slice = without(self.shape(), dim);
  if (element_count(slice) == 0 && size != 0) decline("the slices are empty");
  const Tensor matrix = reshape(move_dim(self, dim, 0), {size, element_count(slice)});
  const Tensor unmoved(DType::kInt64, {size},
                       [](const Indices& index) { return integer(index[0]); });
  const Sorted sorted =
      op.name().ends_with("consecutive") ? Sorted{matrix, unmoved} : sort_records(op.build, matrix);
  const Tensor rows = op.build.reused(sorted.values);
  const Tensor totals = running_totals(op.build, starts_of_runs(op.build, rows));
  const Tensor starts = true_positions(op.build, totals);
  const Sym count = starts.size(0);

  const Tensor distinct(self.dtype(), {count, rows.size(1)}, [&](const Indices& index) {
    return rows.at({as_index(starts.at({index[0]}), size), index[1]});
  });
  Results results{move_dim(reshape(distinct, inserted(slice, 0, count)), 0, dim), {}, {}};
  if (op.is_used(1)) {
    const Strided inverse = op.build.allocate(DType::kInt64, {size});
    op.build.loop({size}, {}, [&](const Indices& index) {
      return std::vector{
          inverse.store({as_index(sorted.order.at(index), size)}, totals.at({index[0] + 1}) - 1.0)};
    });
    results.tensors[1] = reshape(inverse.tensor(), op.has("dim") ? Shape{size} : op.self().shape());
  }
  if (op.is_used(2)) {
    results.tensors[2] = {DType::kInt64, {count}, [&](const Indices& index) {
                            const Sym next = index[0] + 1;
                            return branch(less(next, count), starts.at({next}), integer(size)) -
                                   starts.at(index);
                          }};
  }
  return results;
}

/// Each position of `repeats`, as often as it says.
Tensor repeated_positions(Operator& op, const Tensor& repeats) {
  // With more than this for one element, the total could wrap around.
  constexpr std::int64_t kMostRepeats = std::int64_t{1} << 31;
  const Sym size = repeats.size(0);
  const Tensor totals = running_totals(
      op.build, {DType::kInt64, {size}, [&](const Indices& index) {
                   const Expr count = cast(DType::kInt64, repeats.at(index)), zero = integer(0);
                   return checked(
                       less_equal(zero, count) & less_equal(count, integer(kMostRepeats)), count,
                       zero, "a number of repeats must be in [0, 2^31]");
                 }});
  const Sym total = op.has("output_size") ? op.size("output_size")
                                          : op.build.bind_size(totals.at({size}), std::nullopt);
  if (op.has("output_size")) {
    op.build.require(equal(totals.at({size}), integer(total)),
                     "output_size must be the sum of the repeats");
  }
  const Tensor outputs(DType::kInt64, {total},
                       [](const Indices& index) { return integer(index[0]); });
  return search_rows(op.build, narrow(totals, 0, 1, size), outputs, true);
}

Tensor repeat_interleave(Operator& op) {
  const Tensor source = op.build.reused(op.self());
  const Tensor self = op.has("dim") ? at_least_1d(source) : flattened(source);
  const int dim = op.has("dim") ? op.dim("dim", self.rank()) : 0;
  const Tensor positions =
      repeated_positions(op, op.build.broadcast(op.tensor("repeats"), {self.size(dim)}));
  return {self.dtype(), with(self.shape(), dim, positions.size(0)), [&](const Indices& index) {
            return self.at(with(index, dim, as_index(positions.at({index[dim]}), self.size(dim))));
          }};
}

Tensor bincount(Operator& op) {
  if (op.has("weights") && is_integer(op.dtype())) {
    throw UserError(
        "the archive has an integer type for a bincount with weights, as PyTorch 2.11 records it: "
        "export with PyTorch 2.13 or later");
  }
  const Tensor labels = op.build.reused(op.self());
  const Sym bins = count_labels(op.build, labels, op.size("minlength"));
  const Tensor weights = op.has("weights") ? op.tensor("weights") : Tensor::scalar(integer(1));
  const Strided counts = op.build.copy_of(full(op.dtype(), {bins}, integer(0)));
  scatter(op.build, counts, select_slices(op.build, {bins}, 0, labels, Negative::kFails),
          op.build.broadcast(weights, labels.shape()), Reduction::kSum);
  return counts.tensor();
}

Tensor one_hot(Operator& op) {
  const Tensor labels = op.build.reused(op.self());
  const Sym given = op.size("num_classes");
  const Sym classes = given == -1 ? count_labels(op.build, labels, 0) : given;
  require_elements(op.build, classes, labels.elements());
  return {DType::kInt64, inserted(labels.shape(), labels.rank(), classes),
          [&](const Indices& index) {
            const Expr label = labels.at(without(index, labels.rank())), zero = integer(0);
            return equal(checked(is_inside(label, classes), label, zero, "a class is out of range"),
                         integer(index.back()));
          }};
}

/// The rising choices of positions, among all.
Tensor combinations(Operator& op) {
  const Tensor self = op.build.reused(op.self());
  const Shape shape(op.integer("r"), self.size(0));
  if (shape.empty()) return full(self.dtype(), {0}, integer(0));
  const Tensor is_rising(DType::kBool, shape, [&](const Indices& index) {
    Expr rises = boolean(true);
    for (std::size_t k = 1; k < index.size(); ++k)
      rises = rises & less_equal(index[k - 1] + (op.flag("with_replacement") ? 0 : 1), index[k]);
    return rises;
  });
  std::vector<Tensor> columns = nonzero_indices(op.build, is_rising);
  for (Tensor& column : columns) {
    column = {self.dtype(), {column.size(0), 1}, [&](const Indices& index) {
                return self.at({as_index(column.at({index[0]}), self.size(0))});
              }};
  }
  return concatenate(op.build, columns, 1);
}

}  // namespace

void add_counting_rules(OperatorTable& table) {
  table.add("nonzero argwhere", nonzero);
  table.add("nonzero_static", nonzero_static);
  table.add("nonzero_numpy where.default",
            [](Operator& op) { return nonzero_indices(op.build, at_least_1d(op.self())); });

  table.add("masked_select", masked_select);
  table.add("_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive", unique);
  table.add("repeat_interleave.Tensor",
            [](Operator& op) { return repeated_positions(op, at_least_1d(op.self())); });
  table.add("repeat_interleave.self_Tensor", repeat_interleave);
  table.add("bincount", bincount);
  table.add("one_hot", one_hot);
  table.add("combinations", combinations);
}

}  // namespace ingot::compiler
