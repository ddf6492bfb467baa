// The passes over the Graph IR, in the order in which they run.
#pragma once

#include <functional>

#include "compiler/aten/decompose.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

struct PrecisionPolicy;

/// What tracing libtorch needs to know of lowering.
struct NativeRules {
  /// It is asked about the form that a node will have once mutation is removed.
  std::function<bool(const Node&)> accepts;
  DeriveLayouts derive;
};

/// `derive`, which here also takes a node that writes. It must outlive the result.
DeriveLayouts for_any_overload(const DeriveLayouts& derive);

/// Computes the tangents of forward differentiation, between the nodes
///   ingot.make_dual(self, tangent, depth) and ingot.unpack_dual(self, depth) -> primal, tangent.
/// `depth` counts the calls of `jvp` that they are in.
void push_tangents(Model& model, const DeriveLayouts& derive);

/// Replaces each node that is not native by the operators that its composite kernel in libtorch
/// calls, if all of those are native or can be replaced in turn.
void expand_composites(Model& model, const NativeRules& rules);

/// Replaces in-place operators by pure ones and `ingot.write`, and fills in each method's
/// `mutations`, its ports' `is_mutated` and the model's `state`. Every later pass needs this.
void remove_mutation(Model& model);

/// Keeps one of the large matrices that several methods hold equal copies of, under any names.
void merge_tied_tensors(Model& model);

/// Drops identities and dead code, and merges common subexpressions.
void simplify_graph(Model& model);

/// Writes the products with packed 4-bit or 8-bit weights as ordinary ones, of weights that are
/// dequantized.
void unpack_products(Model& model);

/// Replaces a product, a softmax and a product, with the scales and masks between them, by
///   ingot.attention(query, transposed_key, value, scale, scores, is_safe),
/// unless something else reads the scores or the probabilities. The operands have the batch
/// dimensions of the result. The region `scores` maps each element of the scaled product, in any
/// shape that keeps their order. `is_safe` makes the softmax a _safe_softmax.
void fuse_attention(Model& model);

/// Where a slice or an index keeps only some rows of a product, as of a language model's logits,
/// computes only those, from the earliest point on that nothing needs the others.
void pick_rows_early(Model& model);

/// Folds each batch norm with stored statistics into the convolution or linear layer before it.
void fold_batch_norms(Model& model);

/// Writes a convolution of 5 x 5 to 9 x 9 taps as one of 3 x 3, where Winograd's algorithm repays
/// it.
void split_wide_filters(Model& model);

/// Turns linear layers that share an input, as queries, keys and values do, into one. Those of
/// different precisions stay apart.
void merge_projections(Model& model, const PrecisionPolicy& policy);

/// Moves whatever derives from stored tensors alone into the weights graph. It runs last.
void extract_weights(Model& model);

}  // namespace ingot::compiler
