// Elements that are picked by indices that are data. One Selection serves to read and to write
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/operators/table.h"

namespace ingot::compiler {

/// Whether an index below zero counts from the end. PyTorch's operators differ.
enum class Negative : std::uint8_t { kFails, kWraps };

/// `index` as a position in [0, extent); the call fails if it is not one. The substitute is 0, so
/// an extent that may be empty needs `require_elements` too.
Sym checked_position(Expr index, Sym extent, Negative negative = Negative::kFails);
/// Requires that there is something to pick from, unless nothing is picked.
void require_elements(Builder& build, Sym extent, Sym picks);
/// source.at(index), which fails for a bad position even if the source does not depend on it.
Expr pick(const Tensor& source, const Indices& index);

struct Selection {
  Shape shape;
  /// The dimensions along which one element may be picked more than once.
  Dims repeating;
  /// Where each element comes from.
  std::function<Indices(const Indices&)> locate;
};

/// As `tensor[indices]` for a tensor of `shape`. An absent entry keeps its dimension, and a mask
/// takes as many as it has.
Selection select_by_tensors(Builder& build, const Shape& shape, const std::vector<Tensor>& indices,
                            Negative negative);
/// The same for integer indices, of which one past either end stands for that end.
Selection select_clamped(Builder& build, const Shape& shape, std::vector<Tensor> indices);
/// As `index_select`: whole slices along `dim`, whose place is taken by the dimensions of `index`.
Selection select_slices(Builder& build, const Shape& shape, int dim, const Tensor& index,
                        Negative negative);
/// As `gather`: an element for each one of `index`.
Selection select_along(Builder& build, const Shape& shape, int dim, const Tensor& index);

Tensor gather(Builder& build, const Tensor& source, const Selection& selection);
/// Stores `values`, which have the selection's shape, in order; or combines each with what is
/// there.
void scatter(Builder& build, const Strided& target, const Selection& selection,
             const Tensor& values, std::optional<Reduction> reduction = std::nullopt);

/// For n values, the n + 1 sums of those before each position, as int64.
Tensor running_totals(Builder& build, const Tensor& values);
/// The positions at which a one-dimensional mask is set, given its running totals.
Tensor true_positions(Builder& build, const Tensor& totals);
/// The indices of the elements that are not zero: a tensor for each dimension.
std::vector<Tensor> nonzero_indices(Builder& build, const Tensor& tensor);
/// The row-major positions of the elements that are not zero.
Tensor nonzero_positions(Builder& build, const Tensor& tensor);

inline bool is_mask(const Tensor& index) {
  return index && (index.dtype() == DType::kBool || index.dtype() == DType::kUInt8);
}

/// The meaning of a `reduce` argument. A mean starts as a sum.
Reduction reduction_named(std::string_view name);

}  // namespace ingot::compiler
