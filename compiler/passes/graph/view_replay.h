// Applies a recorded view to other contents, forwards to read it and backwards to write it.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {

/// Elements picked from a storage, as `as_strided` picks them.
struct StorageWindow {
  Shape shape, strides;
  Sym offset;
};

/// The window that `as_strided` or one of its relatives asks for.
StorageWindow window_of(const Node& node, const Shape& shape);

/// One link of a chain of views.
struct ViewStep {
  const Value* value;  ///< The view as it was recorded.
  Value* parent;  ///< What it is a view of, as recorded. For a window, the owner of the storage.
  /// The node whose result number `result` it is; null if it is a window.
  const Node* node = nullptr;
  std::size_t result = 0;
  StorageWindow window;
};

/// Whether one result of the node can be had alone, by the node itself or by a slice or select.
bool can_replay(const Node& node);

/// The view of `contents`, which stand in for the step's parent.
Value* emit_view(GraphBuilder& builder, const ViewStep& step, Value* contents);

/// Whether the step changes what elements mean, rather than which ones are seen.
bool reinterprets(const ViewStep& step);

/// What the parent, which held `before`, holds once a view that reinterprets it has `contents`.
Value* emit_inverse(GraphBuilder& builder, const ViewStep& step, Value* contents, Value* before);

/// An `ingot.write` of `source` into `base`, through `chain` from first to last.
Value* emit_write(GraphBuilder& builder, Value* base, Value* source,
                  const std::vector<const ViewStep*>& chain);

}  // namespace ingot::compiler
