#include "compiler/passes/graph/doubtful_copies.h"

#include <algorithm>

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {

void DoubtfulCopies::add(const Node& node, const Value* copy, const Value* source, Expr is_view) {
  const std::string op(aten_name(node.op));
  std::vector<Link> relatives = {{source, is_view, op, node.origin}};
  for (const Link& link : links_[source])
    relatives.push_back({link.other, is_view & link.condition, op, node.origin});
  for (const Link& link : relatives)
    links_[link.other].push_back({copy, link.condition, op, node.origin});
  links_[copy] = std::move(relatives);
}

void DoubtfulCopies::note_write(GraphBuilder& builder, const Value* target, bool may_repeat) {
  for (const Link& link : links_[target]) {
    // The caller sees an input or the state, whether or not the graph reads it again.
    if (may_repeat || link.other->producer == nullptr) {
      forbid(builder, link);
    } else if (std::vector<Link>& stale = stale_[link.other];
               std::ranges::count(stale, link.condition, &Link::condition) == 0) {
      stale.push_back(link);
    }
  }
}

void DoubtfulCopies::note_read(GraphBuilder& builder, const Value* value) {
  const auto found = stale_.find(value);
  if (found == stale_.end()) return;
  for (const Link& link : found->second) forbid(builder, link);
}

void DoubtfulCopies::forbid(GraphBuilder& builder, const Link& link) {
  const std::string message =
      "at these sizes " + link.op +
      " gives a view where export recorded a copy, and a write would show that; clone its result";
  builder.nodes.push_back(builder.store.make_node(
      "aten._assert_scalar.default", {{"self", ~link.condition}, {"assert_msg", message}}, {},
      link.origin));
}

}  // namespace ingot::compiler
