// What a method takes and returns, as its Python caller saw it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot::compiler {

/// A pytree.
struct Tree {
  enum class Kind : std::uint8_t { kLeaf, kSequence, kRecord };
  Kind kind = Kind::kLeaf;
  int port = -1;                  ///< For a leaf: its place among the inputs or outputs.
  std::string class_name;         ///< For a record that is not a dict: the unqualified Python name.
  std::vector<std::string> keys;  ///< For a record: one for each child, as arbitrary text.
  std::vector<Tree> children;
};

/// A leaf of the inputs or outputs.
struct Port {
  /// kAbsent stays out of the interface: None, a string, or an input that export made constant.
  enum class Kind : std::uint8_t { kTensor, kScalar, kAbsent };
  Kind kind = Kind::kTensor;
  std::string name;  ///< The path to the leaf, joined by dots: "batch.pair.0".
  TensorType type;   ///< For a tensor.
  Expr scalar;       ///< For a scalar: its value in terms of the symbols.
  bool is_mutated = false;
  /// What the user calls some of an input's dimensions, by their numbers.
  std::map<int, std::string> size_names;
};

/// A condition on the inputs' sizes, checked before a call changes anything.
struct Guard {
  Expr condition;
  /// Why it must hold, if there is more to say than the condition itself.
  std::string reason;
};

struct Signature {
  Tree input_tree;  ///< A record of the method's arguments by name, keyword arguments last.
  Tree output_tree;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The symbols that the inputs determine. Each occurs in some input's size or scalar, alone or as
  /// a * symbol + b, and a call must check it against its range.
  std::vector<Symbol> symbols;
  std::vector<Guard> guards;
};

}  // namespace ingot::compiler
