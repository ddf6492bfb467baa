// The passes over the Graph IR, in the order in which they run.
#pragma once

#include <functional>

#include "compiler/ir/model.h"

namespace ingot::compiler {

struct PrecisionPolicy;

/// Replaces each node that is not native by the operators that its composite kernel in libtorch
/// calls, if all of those are native or can be replaced in turn. `is_native` is asked about the
/// form that a node will have once mutation is removed.
void expand_composites(Model& model, const std::function<bool(const Node&)>& is_native);

/// Replaces in-place operators by pure ones and `ingot.write`, and fills in each method's
/// `mutations`, its ports' `is_mutated` and the model's `state`. Every later pass needs this.
void remove_mutation(Model& model);

/// Drops identities and dead code, and merges common subexpressions.
void simplify_graph(Model& model);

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

/// Turns linear layers that share an input, as queries, keys and values do, into one. Those of
/// different precisions stay apart.
void merge_projections(Model& model, const PrecisionPolicy& policy);

/// Moves whatever derives from stored tensors alone into the weights graph. It runs last.
void extract_weights(Model& model);

}  // namespace ingot::compiler
