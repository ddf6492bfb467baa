// Recognizes nodes that compute the same thing.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// The nodes whose results are at hand, and the values that those results stand in for.
class Computations {
 public:
  /// Whether the node repeats one that was added before, whose results then replace its own. Its
  /// arguments must not change afterwards.
  bool add_or_merge(const Node& node);
  /// Makes the node's results unavailable to later ones.
  void forget(const Node& node) { available_.erase(&node); }

  void set_replacement(const Value* from, Value* to) { replacements_[from] = to; }
  void replace(Value*& value) const;
  void replace_operands(Node& node) const;

 private:
  struct Hash {
    std::size_t operator()(const Node* node) const;
  };
  struct Equal {
    bool operator()(const Node* a, const Node* b) const;
  };

  std::unordered_set<const Node*, Hash, Equal> available_;
  std::unordered_map<const Value*, Value*> replacements_;
};

}  // namespace ingot::compiler
