// Imports one graph or subgraph of an exported program. Each has value names of its own.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/emitter.h"
#include "compiler/frontend/exported.h"

namespace ingot::compiler {

using Inputs = std::span<const exported::NamedArgument>;
using Outputs = std::span<const exported::Argument>;

class Scope {
 public:
  Scope(Emitter& emitter, const exported::Graph& graph) : emitter(emitter), graph_(graph) {}

  /// Emits the graph's nodes and returns its outputs. An effect token is None.
  std::vector<Argument> run(const std::vector<Argument>& inputs);

  Argument resolve(const exported::Argument& argument);
  /// With the elements of lists in place of the lists.
  std::vector<Argument> resolve_flat(Inputs inputs);
  /// For a call of `op`, which need not have a schema.
  std::vector<NamedArgument> resolve_call(const std::string& op, Inputs inputs);

  /// A new value with the type and layout that the archive records for `name`.
  Value* make_tensor(const std::string& name);
  /// Defines an output's name as a new result: a tensor, a scalar's symbol, or null for None.
  Value* define_result(const exported::Argument& output);
  /// Defines an input's or output's name as something that exists already.
  void define(const exported::Argument& named, const Argument& value);
  void define(Outputs named, const std::vector<Argument>& values);
  /// Refuses any later use of a tensor that the body of a vmap has made.
  void hide_results(const Graph& body);
  bool is_scalar(const exported::Argument& argument) const;
  /// Before `define_result`: lets the new sizes of a tensor that are recorded as at least 2 be 0
  /// or 1. Returns whether it has any.
  bool allow_small_sizes(const exported::Argument& output);

  /// Emits a call of an ordinary operator.
  void import_call(const std::string& op, Inputs inputs, Outputs outputs);

  Emitter& emitter;

 private:
  const exported::Tensor& tensor_named(const std::string& name) const;
  Argument resolve_size(const exported::Argument& argument);
  Argument make_list(const std::vector<Argument>& items);
  bool import_assertion(const exported::Node& node);
  bool import_size_arithmetic(const exported::Node& node);

  void import_node(const exported::Node& node);

  const exported::Graph& graph_;
  std::map<std::string, Argument> values_;
  std::set<const Value*> hidden_;
};

}  // namespace ingot::compiler
