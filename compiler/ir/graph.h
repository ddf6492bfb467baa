// The Graph IR: typed SSA over ATen's operators, with regions for control flow.
//
// A node's `op` is "namespace.name.overload", as in "aten.add.Tensor". Its arguments are in schema
// order with defaults filled in. Arithmetic on sizes has no nodes: a scalar argument is an
// expression over the inputs' sizes and the symbols that earlier nodes' results introduce.
// A region sees every value of the graphs around it. Ingot's own operators are:
//
//   ingot.cond(predicate, if_true, if_false)   `predicate` is a tensor or a scalar; the regions
//                                              have no inputs.
//   ingot.while(carried, condition, body)      Both regions take the carried tensors.
//   ingot.scan(carried, sliced, body)          `body` takes the carried tensors and row i of each
//                                              sliced one; it returns the carried ones, then rows
//                                              to be stacked. So does the node.
//   ingot.write(self, src, view)               `self`, with `src` in place of the elements that the
//                                              region `view`, a chain of views, picks from its
//                                              input. `src` has the view's shape and type.
//   ingot.is_computable(self)                  In the weights graph: whether libtorch could compute
//                                              `self`, which is zeros if not.
//   ingot.unpack_int4(self, factors)           In the weights graph: the codes in the operands of
//                                              _weight_int4pack_mm_for_cpu, as [outputs, inputs].
//
// Once mutation is removed:
//   - A result may have another dtype than its operator computes, as `add_` keeps that of `self`.
//     It is then converted.
//   - An operator that writes and has no pure overload works on copies. Their new values follow its
//     own results, in argument order.
//   - `as_strided` indexes the elements of a one-dimensional `self`, from an explicit offset.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  bool operator==(const TensorType&) const = default;
};

/// Where in the user's program something came from. Any part may be empty.
struct Origin {
  std::string module;  ///< As in "encoder.layers.0.norm".
  std::string file;    ///< Without its directory.
  int line = 0;
};

struct Graph;
struct Node;

struct Value {
  std::string name;
  TensorType type;
  /// The layout that eager PyTorch gave it. It decides aliasing, never our own layout. Values made
  /// by passes are row-major.
  Shape strides;
  Sym storage_offset;
  /// Set if the value is a Python scalar, such as the result of `item`, rather than a tensor.
  Expr scalar;
  Node* producer = nullptr;
  /// Whether it belongs to the weights graph, and so is known before the first call.
  bool is_weight = false;
};

/// An argument that has no bearing on values. Numbers are c10's.
struct Option {
  enum class Kind : std::uint8_t { kDevice, kLayout, kMemoryFormat };
  Kind kind;
  int number = 0;
  bool operator==(const Option&) const = default;
};

/// std::monostate is None, as is a null pointer in a list of tensors. A scalar stays a scalar where
/// the schema says Tensor. An empty list may have either list type.
using Argument = std::variant<std::monostate, Value*, std::vector<Value*>, Expr, std::vector<Expr>,
                              std::string, DType, Option, Graph*>;

struct NamedArgument {
  std::string name;
  Argument value;
  bool operator==(const NamedArgument&) const = default;
};

struct Node {
  std::string op;
  std::vector<NamedArgument> arguments;
  /// Flattened: a list of tensors gives an entry each. Null for a result that is None.
  std::vector<Value*> results;
  Origin origin;

  /// Null if there is no such argument.
  const Argument* find(std::string_view name) const;
};

struct Graph {
  std::vector<Value*> inputs;
  std::vector<Node*> nodes;
  std::vector<Value*> outputs;
};

/// Owns the parts of graphs, at fixed addresses.
class GraphStore {
 public:
  /// A row-major tensor.
  Value* make_value(std::string name, TensorType type);
  /// Becomes the producer of `results`. The caller places it in a graph.
  Node* make_node(std::string op, std::vector<NamedArgument> arguments, std::vector<Value*> results,
                  Origin origin);
  Graph* make_graph();

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::deque<Graph> graphs_;
};

/// The tensors among a node's own arguments, with repeats; `for_each_operand` may replace them.
std::vector<Value*> operands_of(const Node& node);
std::vector<Value*> tensors_in(const Argument& argument);
void for_each_operand(Node& node, const std::function<void(Value*&)>& action);
std::vector<Graph*> regions_of(const Node& node);
/// Visits the nodes in order, each before those of its regions.
void for_each_node(const Graph& graph, const std::function<void(Node&)>& action);

std::string to_string(const TensorType& type);
/// As in "encoder.norm (model.py:12)".
std::string to_string(const Origin& origin);
/// The same for errors and comments, where a module that has only a number is called a module.
std::string describe(const Origin& origin);
std::string to_string(const Node& node);
std::string to_string(const Graph& graph);

/// Throws InternalError unless each value is a weight or is defined once, before its uses.
void verify(const Graph& graph);

}  // namespace ingot::compiler
