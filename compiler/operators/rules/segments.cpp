// Reductions over runs of elements whose bounds are data: bags of embeddings, and segments.
#include "compiler/operators/rules/precision.h"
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
      : weight_(embedding_table(op.build, op.tensor("weight"))),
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

Tensor embedding_bag(Operator& op) {
  enum Mode : std::uint8_t { kSum, kMean, kMax };
  const Bags bags(op);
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
  table.add("segment_reduce", segment_reduce);
  table.add("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag);
}

}  // namespace ingot::compiler
