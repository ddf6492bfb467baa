// Which input elements each element of a resized dimension is made from, and with what weights.
#pragma once

#include "compiler/operators/rules/spatial.h"

namespace ingot::compiler {

/// How one dimension changes.
struct Resize {
  int dim;
  Sym from, to;
  bool aligns_corners;
  Expr scale;     ///< Input elements for each output element.
  bool is_ratio;  ///< Whether the scale comes from the sizes, rather than from a given factor.

  Expr real(Sym value) const { return cast(scale.dtype(), integer(value)); }
  Expr center(Sym at) const { return scale * (real(at) + 0.5); }
  /// Where an output element lies among those of the input.
  Expr source(Sym at) const { return aligns_corners ? scale * real(at) : center(at) - 0.5; }
};

/// Those of a forward or backward operator. Positions are worked out in `dtype`.
std::vector<Resize> resizes_of(Operator& op, DType dtype);

/// A value for each output element, computed ahead of the loops over the image.
Tensor table(Builder& build, const Resize& resize, const std::function<Expr(Sym)>& entry);

Tensor nearest_sources(Operator& op, const Resize& resize);

/// Each output element lies a fraction of the way from its base to the next input element.
struct Neighbors {
  Tensor bases, fractions;
};
Neighbors neighbors_of(Builder& build, const Resize& resize, bool is_cubic);

/// For each output element, a run of input elements and a row of weights.
struct TapRuns {
  Resize resize;
  Tensor starts, counts, weights;
  /// Where taps beyond an edge are added to the edge's, their sums along the way.
  Tensor peaks;

  Sym start(Sym at) const { return as_index(starts.at({at}), resize.from + 1); }
  Sym count(Sym at) const { return as_index(counts.at({at}), resize.from + 1); }
};
TapRuns band_of(Operator& op, const Resize& resize);

}  // namespace ingot::compiler
