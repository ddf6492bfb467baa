#include "compiler/operators/rules/selection.h"

#include <algorithm>
#include <numeric>

#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

/// `value`, with those checks in `index` that `access` lost because it does not depend on them.
Expr keep_checks(Expr value, Expr access, const Indices& index) {
  for (const Sym position : index) {
    for (const Expr check : definitions_in(position)) {
      if (check->op != Op::kChecked) continue;
      bool is_kept = false;
      visit(access, [&](Expr node) { is_kept |= node == check; });
      if (!is_kept) value = with_operands(check, {check->operands[0], value, value});
    }
  }
  return value;
}

/// An entry for each dimension of `shape`, none of them a mask.
std::vector<Tensor> without_masks(Builder& build, const Shape& shape,
                                  const std::vector<Tensor>& indices) {
  std::vector<Tensor> result;
  for (const Tensor& index : indices) {
    if (!is_mask(index)) {
      result.push_back(index);
      continue;
    }
    if (index.rank() == 0) decline("a mask of rank 0 is not supported");
    for (const Sym size : index.shape()) {
      const std::size_t dim = result.size();
      if (dim >= shape.size()) decline("there are more indices than dimensions");
      build.require_equal(size, shape[dim], "a mask must have the sizes of what it indexes");
      result.emplace_back();
    }
    std::ranges::copy(nonzero_indices(build, index), result.end() - index.rank());
  }
  if (result.size() > shape.size()) decline("there are more indices than dimensions");
  result.resize(shape.size());
  return result;
}

/// Writes in parallel what would have been written last: the first pass finds which value that is.
void scatter_last_values(Builder& build, const Strided& target, const Selection& selection,
                         const Tensor& values) {
  const Strided last = build.copy_of(full(DType::kInt64, target.shape, integer(-1)));
  const Tensor turns(DType::kInt64, selection.shape, [&](const Indices& index) {
    return integer(flatten(index, selection.shape));
  });
  scatter(build, last, selection, turns, Reduction::kMaximum);
  build.loop(selection.shape, {}, [&](const Indices& index) {
    const Indices place = selection.locate(index);
    return std::vector{
        target.store(place, values.at(index), equal(last.at(place), turns.at(index)))};
  });
}

/// Whether one thread would have a long way to go if it took the repeating dimensions in order.
bool has_long_runs(const Selection& selection) {
  constexpr std::int64_t kLongRun = 1024;
  Sym run = 1;
  for (const int dim : selection.repeating) run *= selection.shape[dim];
  return run.hint() >= kLongRun;
}

}  // namespace

Sym checked_position(Expr index, Sym extent, Negative negative) {
  const Expr zero = integer(0), size = integer(extent);
  index = cast(DType::kInt64, index);
  if (negative == Negative::kWraps) index = select(less(index, zero), index + size, index);
  return as_index(checked(is_inside(index, extent), index, zero, "an index is out of range"),
                  extent);
}

void require_elements(Builder& build, Sym extent, Sym picks) {
  build.require(less(0, extent) | equal(picks, 0), "an index is out of range");
}

Expr pick(const Tensor& source, const Indices& index) {
  const Expr value = source.at(index);
  return keep_checks(value, value, index);
}

Selection select_by_tensors(Builder& build, const Shape& shape, const std::vector<Tensor>& indices,
                            Negative negative) {
  std::vector<Tensor> entries = without_masks(build, shape, indices);
  const Shape picks = build.broadcast_shape(entries);
  Shape kept;
  Dims indexed;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    entries[dim] ? indexed.push_back(dim) : kept.push_back(shape[dim]);
  }
  for (const int dim : indexed) {
    require_elements(build, shape[dim], element_count(picks));
    const bool is_read_once = element_count(kept) == 1;
    entries[dim] = build.broadcast(is_read_once ? entries[dim] : build.reused(entries[dim]), picks);
  }

  // The picks take the place of the indexed dimensions if those are adjacent, and else come first.
  const bool are_adjacent =
      !indexed.empty() && indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  const int first = are_adjacent ? indexed.front() : 0, count = static_cast<int>(picks.size());
  Selection selection{kept, Dims(count)};
  selection.shape.insert(selection.shape.begin() + first, picks.begin(), picks.end());
  std::iota(selection.repeating.begin(), selection.repeating.end(), first);
  selection.locate = [=](Indices index) {
    const auto begin = index.begin() + first;
    const Indices which(begin, begin + count);
    index.erase(begin, begin + count);
    for (const int dim : indexed) {
      index = inserted(index, dim, checked_position(entries[dim].at(which), shape[dim], negative));
    }
    return index;
  };
  return selection;
}

Selection select_clamped(Builder& build, const Shape& shape, std::vector<Tensor> indices) {
  for (std::size_t dim = 0; dim < indices.size(); ++dim) {
    const Tensor given = indices[dim];
    if (!given) continue;
    if (is_mask(given)) decline("the indices must be integers");
    indices[dim] = {DType::kInt64, given.shape(), [&](const Indices& index) {
                      const Expr place = cast(DType::kInt64, given.at(index));
                      return minimum(maximum(place, -integer(shape.at(dim))),
                                     integer(shape[dim] - 1));
                    }};
  }
  return select_by_tensors(build, shape, indices, Negative::kWraps);
}

Selection select_slices(Builder& build, const Shape& shape, int dim, const Tensor& index,
                        Negative negative) {
  std::vector<Tensor> indices(dim);
  indices.push_back(is_mask(index) ? convert(index, DType::kInt64) : index);
  return select_by_tensors(build, shape, indices, negative);
}

Selection select_along(Builder& build, const Shape& shape, int dim, const Tensor& index) {
  if (index.rank() != std::ssize(shape)) decline("the index has another rank than the tensor");
  require_elements(build, shape[dim], index.elements());
  for (int other = 0; other < index.rank(); ++other) {
    if (other == dim) continue;
    build.require(less_equal(index.size(other), shape[other]) | equal(index.elements(), 0),
                  "the index must not be larger than the tensor");
  }
  return {index.shape(), {dim}, [=](const Indices& at) {
            return with(at, dim, checked_position(index.at(at), shape[dim]));
          }};
}

Tensor gather(Builder& build, const Tensor& source, const Selection& selection) {
  const Tensor table = build.reused(source);
  return {source.dtype(), selection.shape,
          [&](const Indices& index) { return pick(table, selection.locate(index)); }};
}

void scatter(Builder& build, const Strided& target, const Selection& selection,
             const Tensor& values, std::optional<Reduction> reduction) {
  if (element_count(target.shape) == 0) return;
  if (build.target().needs_parallel_loops && !reduction && has_long_runs(selection)) {
    scatter_last_values(build, target, selection, values);
    return;
  }
  build.loop(selection.shape, selection.repeating, [&](const Indices& index) {
    const Indices place = selection.locate(index);
    const Expr before = target.at(place);
    Expr value = cast(before.dtype(), values.at(index));
    if (reduction) value = combine(*reduction, before, value);
    return std::vector{target.store(place, keep_checks(value, before, place))};
  });
}

Tensor running_totals(Builder& build, const Tensor& values) {
  const Strided totals = build.allocate(DType::kInt64, {values.size(0) + 1});
  build.assign(totals.narrow(0, 0, 1), full(DType::kInt64, {1}, integer(0)));
  build.loop(values.shape(), {0}, [&](const Indices& index) {
    const Expr total = totals.at(index) + cast(DType::kInt64, values.at(index));
    return std::vector{totals.store({index[0] + 1}, total)};
  });
  return totals.tensor();
}

Tensor true_positions(Builder& build, const Tensor& totals) {
  const Sym size = totals.size(0) - 1;
  const Strided positions = build.allocate(DType::kInt64, {size + 1});
  const auto note = [&](const Indices& index, Expr condition) {
    return std::vector{
        positions.store({as_index(totals.at(index), size + 1)}, integer(index[0]), condition)};
  };
  if (build.target().needs_parallel_loops) {
    build.loop({size}, {}, [&](const Indices& index) {
      return note(index, less(totals.at(index), totals.at({index[0] + 1})));
    });
  } else {
    // An element that is not set writes where the next that is set will, which needs no branch.
    build.loop({size + 1}, {0}, [&](const Indices& index) { return note(index, boolean(true)); });
  }
  return positions.narrow(0, 0, build.bind_size(totals.at({size}), size)).tensor();
}

Tensor nonzero_positions(Builder& build, const Tensor& tensor) {
  return true_positions(build, running_totals(build, flattened(convert(tensor, DType::kBool))));
}

std::vector<Tensor> nonzero_indices(Builder& build, const Tensor& tensor) {
  const Tensor positions = nonzero_positions(build, tensor);
  std::vector<Tensor> indices;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    indices.emplace_back(DType::kInt64, positions.shape(), [&](const Indices& index) {
      return integer(
          unflatten(as_index(positions.at(index), tensor.elements()), tensor.shape())[dim]);
    });
  }
  return indices;
}

}  // namespace ingot::compiler
