// The JSON documents of an archive as plain structs, with the differences between versions ironed
// out. They follow torch/_export/serde/schema.py.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "compiler/ir/signature.h"

namespace ingot::compiler::exported {

/// A size or a Python scalar.
struct Scalar {
  Expr literal;            ///< If it is not symbolic.
  std::string expression;  ///< Otherwise, as sympy's srepr prints it.
  std::optional<std::int64_t> hint;
};

struct Tensor {
  std::optional<DType> dtype;  ///< Empty for a type that Ingot lacks.
  bool is_dense = true;
  std::vector<Scalar> sizes, strides;
  Scalar storage_offset;
};

struct Graph;

struct Argument {
  enum class Kind : std::uint8_t {
    kLiteral,
    kName,      ///< The tensor, scalar or effect token named by `text`.
    kList,      ///< Of `items`.
    kGraph,     ///< `graph`.
    kOperator,  ///< The operator named by `text`.
    kOther,     ///< What the IR cannot hold. `text` is the archive's tag for it.
  };
  Kind kind = Kind::kLiteral;
  compiler::Argument literal;
  std::string text;
  std::vector<Argument> items;
  std::shared_ptr<const Graph> graph;
};

struct NamedArgument {
  std::string name;  ///< Empty for a positional argument of a higher-order operator.
  Argument value;
};

struct Node {
  std::string target;  ///< Without "torch.ops.".
  std::vector<NamedArgument> inputs;
  std::vector<Argument> outputs;  ///< Lists are flattened.
  std::string stack_trace, module_stack;
};

struct Graph {
  std::vector<Argument> inputs, outputs;
  std::vector<Node> nodes;
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Scalar> scalars;
};

/// The role of one of the graph's inputs or outputs.
struct Spec {
  enum class Kind : std::uint8_t {
    kUser,
    kToken,
    kStored,         ///< The input is, or the output updates, the stored tensor `name`.
    kInputMutation,  ///< The output updates the graph's input `name`.
  };
  Kind kind = Kind::kUser;
  std::string name;
  bool is_in_state_dict = false;  ///< For an input: a parameter or a persistent buffer.
};

struct Program {
  Graph graph;
  std::vector<Spec> input_specs, output_specs;  ///< One for each of the graph's.
  /// As in Signature. Ports are numbered among the specs of kind kUser.
  Tree input_tree, output_tree;
  std::map<std::string, Range> ranges;  ///< Of symbols, and of expressions in Python's notation.
  std::vector<std::string> guards;      ///< Python expressions over the inputs.
};

/// Where PyTorch 2.9 and later keep a stored tensor.
struct Payload {
  std::string file;
  bool is_pickled = false;
  Tensor tensor;
};

// Both throw UserError.
Program parse_program(std::string_view json);
std::map<std::string, Payload> parse_payloads(std::string_view json);

/// For each method and each name of a stored tensor: where it began and ended in Python's memory.
using Addresses =
    std::map<std::string, std::map<std::string, std::pair<std::int64_t, std::int64_t>>>;
Addresses parse_addresses(std::string_view json);

/// For each method: the number of an input, one of its dimensions, and the name of that `Dim`.
using SizeNames = std::map<std::string, std::vector<std::tuple<int, int, std::string>>>;
SizeNames parse_size_names(std::string_view json);

}  // namespace ingot::compiler::exported
