// Refuses the calls in which eager PyTorch would make a view where export recorded a copy, if a
// write would show the difference.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {

/// Follows a graph in order. All values here own their memory, as recorded.
class DoubtfulCopies {
 public:
  /// `node` has made `copy` from `source`, or from a view of it, but makes a view if `is_view`.
  void add(const Node& node, const Value* copy, const Value* source, Expr is_view);

  /// With `may_repeat`, what was read earlier may be read again.
  void note_write(GraphBuilder& builder, const Value* target, bool may_repeat);
  void note_read(GraphBuilder& builder, const Value* value);

 private:
  /// Under `condition`, some write should have reached `other` too.
  struct Link {
    const Value* other;
    Expr condition;
    std::string op;
    Origin origin;
  };

  static void forbid(GraphBuilder& builder, const Link& link);

  std::unordered_map<const Value*, std::vector<Link>> links_, stale_;
};

}  // namespace ingot::compiler
