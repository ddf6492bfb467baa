#include "compiler/ir/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

std::size_t count_tensors(const std::vector<Port>& ports) {
  return std::ranges::count(ports, Port::Kind::kTensor, &Port::kind);
}

}  // namespace

Extent StoredTensor::extent() const {
  if (element_count(value->type.shape) == 0) return {};
  Sym span = 1;
  for (std::size_t dim = 0; dim < value->strides.size(); ++dim)
    span += (value->type.shape[dim] - 1) * value->strides[dim];
  const std::int64_t size = size_of(value->type.dtype);
  const std::int64_t begin =
      reinterpret_cast<std::intptr_t>(storage.data()) + value->storage_offset.hint() * size;
  return {begin, begin + span.hint() * size};
}

void Model::warn(const std::string& warning) {
  if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
}

std::string to_string(const Model& model) {
  std::string text;
  for (const Value* state : model.state) {
    text += fmt::format("state %{}: {}\n", state->name, to_string(state->type));
  }
  if (!model.weights.inputs.empty() || !model.weights.nodes.empty()) {
    text += "weights" + to_string(model.weights);
  }
  for (const Method& method : model.methods) {
    text += "method " + method.name + to_string(method.graph);
    for (const Guard& guard : method.signature.guards) {
      text += "  requires " + to_string(guard.condition) + "\n";
    }
    for (const Mutation& mutation : method.mutations) {
      text += fmt::format("  %{} becomes %{}\n", mutation.target->name, mutation.final_value->name);
    }
  }
  return text;
}

Value* Model::make_tensor(std::string name, const TensorType& type) {
  const auto zero = std::make_shared<const std::vector<std::byte>>(size_of(type.dtype));
  Value* value = store.make_value(std::move(name), type);
  value->strides = Shape(type.shape.size(), 0);
  tensors.push_back({.value = value, .storage = *zero, .keep_alive = zero, .is_made = true});
  return value;
}

void verify(const Model& model) {
  verify(model.weights);
  for (const Method& method : model.methods) {
    Graph graph = method.graph;
    invariant(graph.inputs.size() >= count_tensors(method.signature.inputs),
              "a method lacks a value for an input");
    invariant(graph.outputs.size() == count_tensors(method.signature.outputs),
              "a method's outputs do not match its signature");
    for (const Mutation& mutation : method.mutations) {
      invariant(std::ranges::count(graph.inputs, mutation.target) == 1,
                "a method changes a tensor that is not among its inputs");
      graph.outputs.push_back(mutation.final_value);
    }
    verify(graph);
  }
}

}  // namespace ingot::compiler
