// Reductions over runs of elements whose bounds are data: bags of embeddings, and segments.
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/sorting.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

struct Run {
  Sym start, length;
};

/// The range between two offsets into `size` elements. The call fails if it is not one.
Run checked_run(Expr start, Expr end, Sym size, Expr is_valid) {
  const Expr zero = integer(0);
  is_valid =
      is_valid & less_equal(zero, start) & less_equal(start, end) & less_equal(end, integer(size));
  const auto bounded = [&](Expr value) {
    return as_index(checked(is_valid, value, zero, "offsets must rise from 0 and stay in range"),
                    size + 1);
  };
  return {bounded(start), bounded(end - start)};
}

/// The rows of an embedding table that each bag holds.
class Bags {
 public:
  explicit Bags(Operator& op)
      : weight_(pooled_table(op.build, op.tensor("weight"))),
        indices_(op.build.reused(op.tensor("indices"))),
        offsets_(op.build.reused(convert(op.tensor("offsets"), DType::kInt64))),
        scales_(op.build.reused(op.optional_tensor("per_sample_weights"))) {
    if (indices_.rank() != 1) decline("the indices must have one dimension");
    require_elements(op.build, weight_.size(0), indices_.elements());
    if (scales_) {
      op.build.require_equal(scales_.size(0), indices_.size(0), "each index must have a weight");
    }
    if (!op.has("padding_idx")) return;
    const Sym padding = op.integer("padding_idx");
    // The public operator counts from the end; for the private ones, -1 means none.
    if (known_le(0, padding)) {
      padding_ = padding;
    } else if (op.name() == "embedding_bag") {
      padding_ = padding + weight_.size(0);
    }
  }

  /// The reduction of `element` over the positions in `indices` that belong to a bag.
  Expr reduce(Reduction reduction, Sym bag, const std::function<Expr(Sym)>& element) const {
    const Run run = checked_run(offsets_.at({bag}), end_of(bag), indices_.size(0),
                                equal(offsets_.at({0}), integer(0)));
    return reduce_over(reduction, {run.length}, [&](const Indices& member) {
      const Sym position = run.start + member[0];
      const Expr value = element(position);
      if (!padding_) return value;
      const Expr is_padding =
          equal(cast(DType::kInt64, indices_.at({position})), integer(*padding_));
      return select(is_padding, identity_of(reduction, value.dtype()), value);
    });
  }

  Expr feature(Sym position, Sym column) const {
    const Expr value =
        pick(weight_, {checked_position(indices_.at({position}), weight_.size(0)), column});
    return scales_ ? value * cast(value.dtype(), scales_.at({position})) : value;
  }

 private:
  Expr end_of(Sym bag) const {
    const Expr total = integer(indices_.size(0)), next = offsets_.at({bag + 1});
    // Offsets that come from `arange` run on to the total, and then every bag has a known size.
    const bool runs_on = offsets_.at({offsets_.size(0)}) == total && offsets_.size(0) != 1;
    return runs_on ? next : branch(less(bag + 1, offsets_.size(0)), next, total);
  }

  Tensor weight_, indices_, offsets_, scales_;
  std::optional<Sym> padding_;
};

enum Mode : std::uint8_t { kSum, kMean, kMax };

Tensor pool_bags(Operator& op, const Bags& bags) {
  const std::int64_t mode = op.integer("mode");
  const Sym count = op.tensor("offsets").size(0) - (op.flag("include_last_offset") ? 1 : 0);
  if (mode != kSum && op.flag("include_last_offset")) {
    const Expr last = op.build.reused(convert(op.tensor("offsets"), DType::kInt64)).at({count});
    op.build.require(equal(last, integer(op.tensor("indices").size(0))),
                     "the last offset must be the number of indices");
  }
  const auto per_bag = [&](Reduction reduction, const std::function<Expr(Sym)>& element) {
    return op.build.realize({DType::kInt64, {count}, [&](const Indices& bag) {
                               return bags.reduce(reduction, bag[0], element);
                             }});
  };
  const Tensor sizes =
      mode == kMean ? per_bag(Reduction::kSum, [](Sym) { return integer(1); }) : Tensor();
  const Tensor firsts = mode == kMax ? per_bag(Reduction::kMinimum, integer) : Tensor();
  const DType dtype = compute_type(op.dtype());
  return {op.dtype(), {count, op.tensor("weight").size(1)}, [&](const Indices& index) {
            const Sym bag = index[0];
            const auto feature = [&](Sym position) { return bags.feature(position, index[1]); };
            if (mode != kMax) {
              const Expr sum = bags.reduce(Reduction::kSum, bag, feature);
              return sizes ? sum / cast(dtype, maximum(sizes.at({bag}), integer(1))) : sum;
            }
            // PyTorch passes over a NaN unless it comes first.
            const Expr largest = bags.reduce(Reduction::kMaximum, bag, [&](Sym position) {
              const Expr value = feature(position);
              return select(equal(value, value) | equal(integer(position), firsts.at({bag})), value,
                            lowest(dtype));
            });
            return select(equal(firsts.at({bag}), highest(DType::kInt64)), constant(dtype, 0),
                          largest);
          }};
}

/// For each index, the bag that it is in.
Tensor bags_of_indices(Operator& op, Sym bags) {
  const Tensor positions(DType::kInt64, op.tensor("indices").shape(),
                         [](const Indices& index) { return integer(index[0]); });
  const Tensor starts =
      narrow(convert(op.tensor("offsets"), DType::kInt64), 0, 1, max(bags - 1, 0));
  return search_rows(op.build, starts, positions, true);
}

/// The other results serve the backward operators: each index's bag, each bag's size, and the rows
/// that its maxima are in.
Results embedding_bag(Operator& op) {
  const Bags bags(op);
  Tensor pooled = pool_bags(op, bags);
  if (!op.is_used(1) && !op.is_used(2) && !op.is_used(3)) return pooled;
  pooled = op.build.realize(pooled);
  const Sym count = pooled.size(0);
  const Tensor indices = op.build.reused(convert(op.tensor("indices"), DType::kInt64));
  const Tensor sizes = op.build.realize({DType::kInt64, {count}, [&](const Indices& bag) {
                                           return bags.reduce(Reduction::kSum, bag[0],
                                                              [](Sym) { return integer(1); });
                                         }});
  const Tensor firsts =
      op.build.realize({DType::kInt64, pooled.shape(), [&](const Indices& index) {
                          return bags.reduce(Reduction::kMinimum, index[0], [&](Sym position) {
                            return select(less(bags.feature(position, index[1]), pooled.at(index)),
                                          highest(DType::kInt64), integer(position));
                          });
                        }});
  const Tensor winners(DType::kInt64, pooled.shape(), [&](const Indices& index) {
    return branch(less(firsts.at(index), integer(indices.size(0))),
                  indices.at({as_index(firsts.at(index))}), integer(0));
  });
  std::vector<Tensor> results = {pooled, bags_of_indices(op, count), sizes, winners};
  // PyTorch leaves those empty, or unset, that the mode has no use for.
  for (int k = 1; k < std::ssize(results); ++k) {
    if (op.is_used(k) && results[k].shape() != op.shape(k)) {
      const bool is_needed =
          k == 2 ? op.integer("mode") != kSum : k == 3 && op.integer("mode") == kMax;
      if (!is_needed) results[k] = full(op.dtype(k), op.shape(k), integer(0));
    }
  }
  return results;
}

/// Of the table, or of the weights of the samples.
Tensor embedding_bag_gradient(Operator& op) {
  Builder& build = op.build;
  if (op.flag("scale_grad_by_freq") || op.flag("sparse"))
    decline("give neither scale_grad_by_freq nor sparse");
  const Tensor g = build.reused(widen(op.self())),
               indices = build.reused(convert(op.tensor("indices"), DType::kInt64));
  const Tensor bags = bags_of_indices(op, g.size(0));
  const auto per_index = [&](const Tensor& per_bag) {
    return gather(build, per_bag, select_slices(build, per_bag.shape(), 0, bags, Negative::kFails));
  };
  const auto unless_padding = [&](Expr row, Expr value) {
    return zero_where(equal(row, op.scalar("padding_idx")), value);
  };
  if (op.has("weight")) {
    const Tensor table = build.reused(op.tensor("weight"));
    const Tensor rows =
        gather(build, table, select_slices(build, table.shape(), 0, indices, Negative::kFails));
    const Tensor dots = build.realize(sum_of(
        map_as(build, g.dtype(), {per_index(g), rows}, [](Expr a, Expr b) { return a * b; }), {1}));
    return map_each(build, g.dtype(), {indices, dots}, unless_padding);
  }
  const Strided sums =
      build.copy_of(full(g.dtype(), {op.size("num_weights"), g.size(1)}, integer(0)));
  const Tensor sizes =
      op.integer("mode") == kSum ? Tensor() : unsqueeze(build.reused(op.tensor("bag_size")), 1);
  if (op.integer("mode") == kMax) {
    scatter(build, sums, select_along(build, sums.shape, 0, op.tensor("maximum_indices")),
            map_each(build, g.dtype(), {g, sizes},
                     [](Expr each, Expr size) { return zero_where(is_zero(size), each); }),
            Reduction::kSum);
    return sums.tensor();
  }
  const Tensor scales =
      op.has("per_sample_weights") ? unsqueeze(op.tensor("per_sample_weights"), 1) : Tensor();
  const Tensor terms =
      map_each(build, g.dtype(),
               {per_index(g), sizes ? per_index(sizes) : sizes, scales, unsqueeze(indices, 1)},
               [&](Expr each, Expr size, Expr scale, Expr row) {
                 if (size) each = each / cast(each.dtype(), size);
                 return unless_padding(row, scale ? each * scale : each);
               });
  scatter(build, sums, select_slices(build, sums.shape, 0, indices, Negative::kFails), terms,
          Reduction::kSum);
  return sums.tensor();
}

/// Where each segment along the last dimension of `lengths` starts, and where the last one ends.
Tensor offsets_of(Builder& build, const Tensor& lengths) {
  const int last = lengths.rank() - 1;
  const Strided offsets = build.copy_of(
      full(DType::kInt64, with(lengths.shape(), last, lengths.size(last) + 1), integer(0)));
  build.loop(lengths.shape(), {last}, [&](const Indices& index) {
    const Expr end = offsets.at(index) + cast(DType::kInt64, lengths.at(index));
    return std::vector{offsets.store(with(index, last, index[last] + 1), end)};
  });
  return offsets.tensor();
}

Tensor segment_reduce(Operator& op) {
  const Tensor data = op.build.reused(op.self());
  const int dim = op.dim("axis", data.rank());
  const Tensor given = op.has("offsets")
                           ? op.build.reused(convert(op.tensor("offsets"), DType::kInt64))
                           : offsets_of(op.build, op.tensor("lengths"));
  if (given.rank() != dim + 1) decline("the segments must lie along their own last dimension");
  const Shape batch = data.shape().first(dim);
  const Tensor offsets = op.build.broadcast(given, inserted(batch, dim, given.size(dim)));
  const Reduction reduction = reduction_named(op.text("reduce"));
  const DType dtype = compute_type(data.dtype());
  const Sym size = data.size(dim);
  return {data.dtype(), with(data.shape(), dim, offsets.size(dim) - 1), [&](const Indices& index) {
            const Indices segment = index.first(dim + 1);
            const Expr start = offsets.at(segment),
                       end = offsets.at(with(segment, dim, index[dim] + 1));
            const Expr is_whole =
                equal(offsets.at(with(segment, dim, offsets.size(dim) - 1)), integer(size));
            const Run run = checked_run(start, end, size,
                                        is_whole | boolean(op.has("offsets") || op.flag("unsafe")));
            Expr result = reduce_over(reduction, {run.length}, [&](const Indices& member) {
              return data.at(with(index, dim, run.start + member[0]));
            });
            if (op.has("initial"))
              result = combine(reduction, cast(dtype, op.scalar("initial")), result);
            if (op.text("reduce") != "mean") return result;
            return result /
                   cast(dtype, integer(op.has("initial") ? max(run.length, 1) : run.length));
          }};
}

}  // namespace

void add_segment_rules(OperatorTable& table) {
  table.add("_embedding_bag_backward _embedding_bag_per_sample_weights_backward",
            embedding_bag_gradient);
  table.add("segment_reduce", segment_reduce);
  table.add("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag);
}

}  // namespace ingot::compiler
