// Operators that order elements or pick them by their rank.
#include "compiler/operators/rules/sorting.h"

#include <limits>
#include <utility>

#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Shape leading(const Tensor& rows) { return without(rows.shape(), rows.rank() - 1); }
Indices appended(Indices index, Sym last) {
  index.push_back(last);
  return index;
}

Strided keys_of(Builder& build, const Tensor& tensor) {
  if (is_complex(tensor.dtype())) decline("complex numbers have no order");
  return build.dense(widen(rounded(tensor, tensor.dtype())));
}

/// `kernel` is a SortRows or a SelectTop that has yet to be given the rows.
Sorted order_rows(Builder& build, auto kernel, const Tensor& rows) {
  const Strided keys = keys_of(build, rows), order = build.allocate(DType::kInt64, rows.shape());
  kernel.keys = keys.reading();
  kernel.order = order.writing();
  kernel.rows = element_count(leading(rows));
  kernel.length = rows.size(-1);
  if (rows.elements() != 0) build.call(kernel);
  const Tensor values(rows.dtype(), rows.shape(), [&](const Indices& index) {
    return keys.at(with(index, rows.rank() - 1, as_index(order.at(index), rows.size(-1))));
  });
  return {values, order.tensor()};
}

/// `self` with the dimension that the operator works along last; all of it, if there is none.
Tensor rows_of(Operator& op) {
  if (!op.has("dim")) return flattened(op.self());
  const Tensor self = at_least_1d(op.self());
  return move_dim(self, op.dim("dim", self.rank()), self.rank() - 1);
}

/// Undoes `rows_of`.
Tensor restored(Operator& op, const Tensor& rows) {
  if (op.self().rank() == 0) return select(rows, 0, 0);
  return move_dim(rows, rows.rank() - 1, op.dim("dim", rows.rank()));
}

Results sort(Operator& op) {
  const auto [values, order] = sort_rows(op.build, rows_of(op), op.flag("descending"));
  if (op.name() == "argsort") return restored(op, order);
  return {restored(op, values), restored(op, order)};
}

Results topk(Operator& op) {
  const Tensor rows = rows_of(op);
  const Sym count = op.self().rank() == 0 ? 1 : op.size("k");
  op.build.require(less_equal(0, count) & less_equal(count, rows.size(-1)),
                   "k must not exceed the size of its dimension");
  const auto [values, order] = order_rows(
      op.build,
      SelectTop{.descending = op.flag("largest"), .count = count, .sorted = op.flag("sorted")},
      rows);
  const int last = rows.rank() - 1;
  return {restored(op, narrow(values, last, 0, count)),
          restored(op, narrow(order, last, 0, count))};
}

/// The value and the index at the given place of each row.
Results picked(Operator& op, const Sorted& sorted,
               const std::function<Expr(const Indices&)>& place) {
  const Sym length = sorted.values.size(-1);
  const auto take = [&](const Tensor& from) {
    const auto element = [&](const Indices& row) {
      return from.at(appended(row, as_index(place(row), length)));
    };
    return reshape({from.dtype(), leading(from), element}, op.shape());
  };
  return {take(sorted.values), take(sorted.order)};
}

void require_elements(Builder& build, const Tensor& rows) {
  build.require(less(0, rows.size(-1)) | equal(element_count(leading(rows)), 0),
                "the dimension must not be empty");
}

/// The value and the index that have the given rank in each row. Empty rows have neither.
Results ranked(Operator& op, const Tensor& rows, const std::function<Expr(const Indices&)>& rank) {
  Builder& build = op.build;
  const Shape batch = leading(rows);
  const Strided keys = keys_of(build, rows), places = build.allocate(DType::kInt64, batch);
  if (rows.elements() != 0) {
    build.call(SelectRanked{keys.reading(), build.dense({DType::kInt64, batch, rank}).reading(),
                            places.writing(), build.allocate(DType::kInt64, rows.shape()).writing(),
                            element_count(batch), rows.size(-1)});
  }
  const Tensor values(rows.dtype(), batch, [&](const Indices& row) {
    return keys.at(appended(row, as_index(places.at(row), rows.size(-1))));
  });
  return {reshape(values, op.shape()), reshape(places.tensor(), op.shape())};
}

Results kthvalue(Operator& op) {
  const Tensor rows = rows_of(op);
  const Sym k = op.size("k");
  op.build.require(less(0, k) & less_equal(k, rows.size(-1)), "k must be within its dimension");
  return ranked(op, rows, [&](const Indices&) { return integer(k - 1); });
}

/// How many elements of each row are not NaN.
Tensor count_numbers(Builder& build, const Tensor& rows) {
  if (!is_floating(rows.dtype())) return full(DType::kInt64, leading(rows), integer(rows.size(-1)));
  const Tensor is_number(DType::kInt64, rows.shape(), [&](const Indices& index) {
    return equal(rows.at(index), rows.at(index));
  });
  return build.realize(reduce(Reduction::kSum, is_number, {rows.rank() - 1}, false));
}

Results median(Operator& op) {
  const Tensor rows = op.build.reused(rows_of(op));
  const Expr length = integer(rows.size(-1));
  const Tensor numbers = count_numbers(op.build, rows);
  const auto rank = [&](const Indices& row) {
    const auto middle = [](Expr count) {
      return function("floor_divide", {count - 1.0, integer(2)});
    };
    const Expr count = numbers.at(row);
    if (op.name() == "nanmedian") return middle(select(equal(count, integer(0)), length, count));
    return select(less(count, length), count, middle(length));  // The first NaN, if there is one.
  };
  if (op.has("dim")) {
    require_elements(op.build, rows);
    return ranked(op, rows, rank);
  }
  const Tensor middle = ranked(op, rows, rank).tensors[0];
  return Tensor(op.dtype(), {}, [&](const Indices&) {
    return branch(less(integer(0), length), middle.at({}),
                  constant(compute_type(op.dtype()), kNaN));
  });
}

Results mode(Operator& op) {
  const Sorted sorted = sort_rows(op.build, rows_of(op));
  const Tensor& values = sorted.values;
  const int last = values.rank() - 1;
  const Sym length = values.size(last);
  // How many equal values end at each position.
  const Strided runs = op.build.copy_of(full(DType::kInt64, values.shape(), integer(1)));
  op.build.loop(with(values.shape(), last, max(length - 1, 0)), {last}, [&](const Indices& index) {
    const Indices next = with(index, last, index[last] + 1);
    return std::vector{runs.store(
        next, select(equal(values.at(index), values.at(next)), runs.at(index) + 1.0, integer(1)))};
  });
  // The least key is that of the first of the longest runs, and its remainder is the position.
  const Tensor keys(DType::kInt64, values.shape(), [&](const Indices& index) {
    return integer(index[last]) - runs.at(index) * integer(length);
  });
  const Tensor best = op.build.realize(reduce(Reduction::kMinimum, keys, {last}, false));
  require_elements(op.build, values);
  return picked(op, sorted,
                [&](const Indices& row) { return integer(mod(as_index(best.at(row)), length)); });
}

/// The value at a fractional `rank` of a sorted row.
Expr between_ranks(const std::string& method, Expr rank,
                   const std::function<Expr(Expr)>& value_at) {
  if (method == "nearest") return value_at(function("round", {rank}));
  const Expr floor = function("floor", {rank});
  const Expr below = value_at(floor), above = value_at(function("ceil", {rank}));
  if (method == "lower") return below;
  if (method == "higher") return above;
  const Expr half = constant(rank.dtype(), 0.5),
             weight = method == "midpoint" ? half : rank - floor;
  return select(less(weight, half), below + weight * (above - below),
                above - (above - below) * (1.0 - weight));
}

Tensor quantile(Operator& op) {
  const Tensor rows = op.build.reused(rows_of(op));
  const Tensor levels = flattened(op.build.reused(convert(op.tensor("q"), op.dtype())));
  const Sym length = rows.size(-1);
  op.build.require(less(0, rows.elements()), "the input must not be empty");
  const Tensor numbers = count_numbers(op.build, rows), sorted = sort_rows(op.build, rows).values;
  const Tensor result(
      op.dtype(), inserted(leading(rows), 0, levels.size(0)), [&](const Indices& index) {
        const Indices row = without(index, 0);
        const Expr given = levels.at({index[0]}), zero = constant(given.dtype(), 0);
        const Expr level = checked(less_equal(zero, given) & less_equal(given, zero + 1.0), given,
                                   zero, "a quantile must be in [0, 1]");
        const Expr last = cast(level.dtype(), integer(length - 1));
        const Expr last_number = cast(level.dtype(), maximum(numbers.at(row) - 1.0, integer(0)));
        const Expr rank = op.name() == "nanquantile"
                              ? level * last_number
                              : select(less(numbers.at(row), integer(length)), last, level * last);
        return between_ranks(op.text("interpolation"), rank, [&](Expr whole) {
          const Expr position = minimum(cast(DType::kInt64, whole), integer(length - 1));
          return sorted.at(appended(row, as_index(position, length)));
        });
      });
  return reshape(result, op.shape());
}

Tensor searchsorted(Operator& op) {
  Tensor boundaries = op.tensor(op.name() == "bucketize" ? "boundaries" : "sorted_sequence");
  const Tensor values = op.tensor("self");
  if (const Tensor sorter = op.optional_tensor("sorter")) {
    boundaries = gather(op.build, boundaries,
                        select_along(op.build, boundaries.shape(), boundaries.rank() - 1, sorter));
  }
  const DType dtype = result_type({boundaries, values});
  const bool right = op.flag("right") || (op.has("side") && op.text("side") == "right");
  return search_rows(op.build, convert(boundaries, dtype), convert(values, dtype), right);
}

/// Whether each of `values` is among `members`, by binary search.
Tensor find_sorted(Builder& build, const Tensor& values, const Tensor& members) {
  const Tensor sorted = build.realize(sort_rows(build, members).values);
  const Tensor boundaries = build.map(sorted.dtype(), {sorted}, [](const std::vector<Expr>& x) {
    return select(equal(x[0], x[0]), x[0], highest(x[0].dtype()));
  });
  const Tensor places = search_rows(build, boundaries, values, false);
  return {DType::kBool, values.shape(), [&](const Indices& index) {
            const Sym place = as_index(places.at(index), sorted.size(0) + 1);
            return branch(less(place, sorted.size(0)), equal(sorted.at({place}), values.at(index)),
                          boolean(false));
          }};
}

Tensor isin(Operator& op) {
  // Up to here, comparing with every member is no slower than a search.
  constexpr std::int64_t kFewMembers = 32;
  const Tensor tested = op.tensor(op.has("test_element") ? "test_element" : "test_elements");
  const DType dtype = result_type({op.self(), tested});
  const Tensor values = op.build.reused(convert(op.self(), dtype));
  const Tensor members = flattened(op.build.reused(convert(tested, dtype)));
  const Tensor found =
      known_le(members.size(0), kFewMembers)
          ? Tensor(DType::kBool, values.shape(),
                   [&](const Indices& index) {
                     return reduce_over(Reduction::kMaximum, members.shape(),
                                        [&](const Indices& at) {
                                          return equal(members.at(at), values.at(index));
                                        });
                   })
          : find_sorted(op.build, values, members);
  return {DType::kBool, found.shape(),
          [&](const Indices& index) { return found.at(index) ^ boolean(op.flag("invert")); }};
}

}  // namespace

Sorted sort_rows(Builder& build, const Tensor& tensor, bool descending) {
  const Strided work = build.allocate(DType::kInt64, tensor.shape());
  return order_rows(build, SortRows{.work = work.writing(), .descending = descending}, tensor);
}

Sorted sort_records(Builder& build, const Tensor& matrix) {
  if (matrix.size(1) == 1) {
    const Sorted sorted = sort_rows(build, select(matrix, 1, 0));
    return {unsqueeze(sorted.values, 1), sorted.order};
  }
  const Strided keys = keys_of(build, matrix),
                order = build.allocate(DType::kInt64, {matrix.size(0)});
  if (matrix.size(0) != 0) {
    build.call(SortRecords{keys.reading(), order.writing(), matrix.size(0), matrix.size(1)});
  }
  const Tensor values(matrix.dtype(), matrix.shape(), [&](const Indices& index) {
    return keys.at({as_index(order.at({index[0]}), matrix.size(0)), index[1]});
  });
  return {values, order.tensor()};
}

Tensor search_rows(Builder& build, const Tensor& boundaries, const Tensor& values, bool right) {
  if (boundaries.elements() == 0 || values.elements() == 0)
    return full(DType::kInt64, values.shape(), integer(0));
  for (int dim = 0; dim < boundaries.rank() - 1; ++dim) {
    build.require_equal(boundaries.size(dim), values.size(dim), "the leading sizes must match");
  }
  const Strided places = build.allocate(DType::kInt64, values.shape());
  build.call(SearchRows{keys_of(build, boundaries).reading(), keys_of(build, values).reading(),
                        places.writing(), element_count(leading(boundaries)), boundaries.size(-1),
                        boundaries.rank() == 1 ? values.elements() : values.size(-1), right});
  return places.tensor();
}

void add_sorting_rules(OperatorTable& table) {
  table.add("sort argsort", sort);
  table.add("topk", topk);
  table.add("kthvalue", kthvalue);
  table.add("median nanmedian", median);
  table.add("mode", mode);
  table.add("quantile nanquantile", quantile);
  table.add("searchsorted bucketize", searchsorted);
  table.add("isin", isin);
}

}  // namespace ingot::compiler
