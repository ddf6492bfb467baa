// Histograms, of one dimension or of several.
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/rules/sorting.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

Tensor histc(Operator& op) {
  const DType dtype = is_floating(op.dtype()) ? compute_type(op.dtype()) : DType::kFloat64;
  const Tensor values = flattened(op.build.reused(convert(op.self(), dtype)));
  const Sym bins = op.size("bins");
  Expr low = constant(dtype, op.real("min")), high = constant(dtype, op.real("max"));
  if (op.real("min") == op.real("max")) {
    const Expr is_empty = equal(values.size(0), 0);
    low = select(is_empty, low, reduce_all(op.build, Reduction::kMinimum, values));
    high = select(is_empty, high, reduce_all(op.build, Reduction::kMaximum, values));
    const Expr margin = cast(dtype, equal(low, high));
    low = low - margin;
    high = high + margin;
  }
  op.build.require(less(lowest(dtype), low) & less(high, highest(dtype)) & less(0, bins),
                   "a histogram must have bins and a finite range");
  const Strided counts = op.build.copy_of(full(DType::kInt64, {bins}, integer(0)));
  op.build.loop(values.shape(), {0}, [&](const Indices& index) {
    const Expr value = values.at(index), count = cast(dtype, integer(bins));
    const Expr is_counted = less_equal(low, value) & less_equal(value, high);
    const Expr place = (value - low) * count / (high - low);
    const Expr whole = cast(DType::kInt64, select(is_counted & less(place, count), place, count));
    const Sym bin = as_index(minimum(whole, integer(bins - 1)), bins);
    return std::vector{counts.store({bin}, counts.at({bin}) + cast(DType::kInt64, is_counted))};
  });
  return counts.tensor();
}

/// Evenly spaced over the given range, or else over that of the values.
Tensor even_edges(Operator& op, const Tensor& values, std::size_t axis, Sym bins) {
  const auto limit = [&](Reduction reduction, int end) {
    if (op.has("range")) return cast(DType::kFloat64, op.scalars("range").at(2 * axis + end));
    return select(equal(values.size(0), 0), constant(DType::kFloat64, end),
                  cast(DType::kFloat64, reduce_all(op.build, reduction, values)));
  };
  const Expr low = limit(Reduction::kMinimum, 0), high = limit(Reduction::kMaximum, 1);
  op.build.require(is_finite(low) & is_finite(high) & less_equal(low, high) & less(0, bins),
                   "a histogram must have bins and a finite range");
  return op.build.realize({values.dtype(), {bins + 1}, [&](const Indices& index) {
                             const Expr margin = cast(DType::kFloat64, equal(low, high)) * 0.5;
                             const Expr share = cast(DType::kFloat64, integer(index[0])) /
                                                cast(DType::kFloat64, integer(bins));
                             return (low - margin) * (1.0 - share) + (high + margin) * share;
                           }});
}

Results histogram(Operator& op) {
  Builder& build = op.build;
  const bool is_plain = op.name() == "histogram";
  const int rank = static_cast<int>(op.shape().size());
  const Tensor self = build.reused(op.self());
  const Sym count = is_plain ? self.elements() : element_count(self.shape().without_last(1));
  const Tensor points = reshape(self, {count, rank});
  std::vector<Tensor> edges, places;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const Tensor values = select(points, 1, axis);
    if (op.overload() == "bins_tensor" || op.overload() == "TensorList_bins") {
      edges.push_back(build.reused(is_plain ? op.tensor("bins") : op.tensors("bins").at(axis)));
    } else {
      edges.push_back(even_edges(op, values, axis, op.shape()[axis]));
    }
    shape.push_back(edges.back().size(0) - 1);
    build.require(less(0, shape.back()), "a histogram must have bins");
    places.push_back(
        search_rows(build, narrow(edges.back(), 0, 1, shape.back() - 1), values, true));
  }
  const Tensor weights = op.has("weight") ? build.broadcast(flattened(op.tensor("weight")), {count})
                                          : full(DType::kFloat64, {count}, integer(1));
  const Strided sums = build.copy_of(full(DType::kFloat64, shape, integer(0)));
  build.loop({count}, {0}, [&](const Indices& index) {
    Indices bin;
    Expr is_counted = boolean(true);
    for (int axis = 0; axis < rank; ++axis) {
      const Expr x = points.at({index[0], axis});
      is_counted = is_counted & less_equal(edges[axis].at({0}), x) &
                   less_equal(x, edges[axis].at({shape[axis]}));
      bin.push_back(as_index(places[axis].at(index), shape[axis]));
    }
    return std::vector{
        sums.store(bin, sums.at(bin) + cast(DType::kFloat64, weights.at(index)), is_counted)};
  });
  const Expr total =
      op.flag("density") ? reduce_all(build, Reduction::kSum, flattened(sums.tensor())) : Expr();
  const Tensor result(DType::kFloat64, shape, [&](const Indices& bin) {
    Expr value = total ? sums.at(bin) / total : sums.at(bin);
    for (int axis = 0; total && axis < rank; ++axis)
      value = value /
              cast(DType::kFloat64, edges[axis].at({bin[axis] + 1}) - edges[axis].at({bin[axis]}));
    return value;
  });
  edges.insert(edges.begin(), result);
  return edges;
}

}  // namespace

void add_histogram_rules(OperatorTable& table) {
  table.add("histc", histc);
  table.add("histogram histogramdd", histogram);
}

}  // namespace ingot::compiler
