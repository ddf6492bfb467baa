// Builds small models by hand, as the frontend would read them.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/aten/schema.h"
#include "compiler/ir/host_tensor.h"
#include "compiler/ir/model.h"

namespace ingot::compiler::testing {

using Floats = std::vector<float>;

inline HostTensor host(std::vector<std::int64_t> shape, const Floats& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {DType::kFloat32, std::move(shape), {bytes.begin(), bytes.end()}};
}

inline Floats floats(std::span<const std::byte> bytes) {
  Floats elements(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(elements)).begin());
  return elements;
}

/// Distinct numbers between 0.5 and 2.5.
inline Floats ripple(std::int64_t count, float phase = 0) {
  Floats elements;
  for (std::int64_t i = 0; i < count; ++i) elements.push_back(1.5F + std::sin(phase + float(i)));
  return elements;
}

inline std::vector<Expr> ints(const Shape& values) {
  std::vector<Expr> result;
  for (const Sym value : values) result.push_back(integer(value));
  return result;
}

inline Expr real(double value) { return constant(DType::kFloat64, value); }

/// A model with one method. Inputs must be declared before stored tensors.
struct ModelBuilder {
  Model model{.methods = {Method{.name = "forward"}}};
  /// Where new nodes go.
  Graph* graph = &method().graph;

  Method& method() { return model.methods[0]; }

  Value* value(const Shape& shape, DType dtype = DType::kFloat32) {
    return model.store.make_value("v" + std::to_string(values_++), {dtype, shape});
  }

  Value* input(const Shape& shape) {
    Value* result = graph->inputs.emplace_back(value(shape));
    method().signature.inputs.push_back({.name = result->name, .type = result->type});
    return result;
  }

  Value* stored(const Shape& shape, Floats elements = {}) {
    if (elements.empty()) elements = ripple(*element_count(shape).constant(), float(values_));
    const auto owner = std::make_shared<Floats>(std::move(elements));
    model.tensors.push_back({value(shape), std::as_bytes(std::span(*owner)), owner});
    return graph->inputs.emplace_back(model.tensors.back().value);
  }

  void output(Value* result) {
    graph->outputs.push_back(result);
    method().signature.outputs.push_back({.type = result->type});
  }

  /// Fills in the defaults of an operator that libtorch knows.
  Node* node(const std::string& op, std::vector<NamedArgument> arguments,
             std::vector<Value*> results) {
    if (find_schema(op) != nullptr) arguments = with_defaults(op, std::move(arguments));
    return graph->nodes.emplace_back(model.store.make_node(
        op, std::move(arguments), std::move(results), {"layer", "model.py", 7}));
  }

  /// An ATen operator with one float32 result, which is row-major unless `strides` are given.
  Value* call(const std::string& op, const Shape& shape, std::vector<NamedArgument> arguments,
              const Shape& strides = {}) {
    Value* result = value(shape);
    if (!strides.empty()) result->strides = strides;
    node("aten." + op, std::move(arguments), {result});
    return result;
  }

  Value* unary(const std::string& op, Value* self) {
    return call(op + ".default", self->type.shape, {{"self", self}});
  }

  Value* binary(const std::string& op, Value* self, const Argument& other) {
    return call(op + ".Tensor", self->type.shape, {{"self", self}, {"other", other}},
                self->strides);
  }

  /// `body` adds the nodes and returns the outputs.
  template <typename Body>
  Graph* region(std::vector<Value*> inputs, Body body) {
    Graph* outer = std::exchange(graph, model.store.make_graph());
    graph->inputs = std::move(inputs);
    graph->outputs = body();
    return std::exchange(graph, outer);
  }

 private:
  int values_ = 0;
};

using Names = std::vector<std::string>;

/// The operators of a graph and its regions, without "aten." and their overloads.
inline Names operators_in(const Graph& graph) {
  Names names;
  for_each_node(graph, [&names](const Node& node) {
    const bool is_aten = node.op.starts_with("aten.");
    names.push_back(is_aten ? node.op.substr(5, node.op.rfind('.') - 5) : node.op);
  });
  return names;
}

}  // namespace ingot::compiler::testing
