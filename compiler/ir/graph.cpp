#include "compiler/ir/graph.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <unordered_set>

#include "compiler/ir/error.h"
#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

template <typename Element, typename Print>
std::string join(const std::vector<Element>& elements, const Print& print) {
  std::vector<std::string> parts;
  for (const Element& element : elements) parts.push_back(print(element));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string use_text(const Value* value) { return value ? "%" + value->name : "None"; }

std::string definition_text(const Value* value) {
  if (!value) return "None";
  return use_text(value) + ": " +
         (value->scalar ? to_string(value->scalar) : to_string(value->type));
}

std::string graph_text(const Graph& graph, const std::string& indent);

std::string node_text(const Node& node, const std::string& indent) {
  const Overloaded print{
      [](std::monostate) { return std::string("None"); },
      [](Value* value) { return use_text(value); },
      [](const std::vector<Value*>& values) { return "[" + join(values, use_text) + "]"; },
      [](Expr scalar) { return to_string(scalar); },
      [](const std::vector<Expr>& scalars) {
        return "[" + join(scalars, [](Expr scalar) { return to_string(scalar); }) + "]";
      },
      [](const std::string& text) { return fmt::format("{:?}", text); },
      [](DType dtype) { return std::string(name_of(dtype)); },
      [](Option option) { return fmt::format("<{}>", option.number); },
      [&](Graph* region) { return graph_text(*region, indent); }};
  const std::string arguments = join(node.arguments, [&](const NamedArgument& argument) {
    return argument.name + "=" + std::visit(print, argument.value);
  });
  const std::string results = join(node.results, definition_text);
  return fmt::format("{}{}{}({})", results, results.empty() ? "" : " = ", node.op, arguments);
}

std::string graph_text(const Graph& graph, const std::string& indent) {
  const std::string inner = indent + "  ";
  std::string text = "(" + join(graph.inputs, definition_text) + ") {\n";
  for (const Node* node : graph.nodes) {
    const std::string origin = to_string(node->origin);
    text += inner + node_text(*node, inner) + (origin.empty() ? "" : "  # " + origin) + "\n";
  }
  return text + inner + "return " + join(graph.outputs, use_text) + "\n" + indent + "}";
}

void verify_in_scope(const Graph& graph, std::unordered_set<const Value*>& visible) {
  std::vector<const Value*> defined;
  const auto define = [&](const Value* value) {
    if (!visible.insert(value).second) internal_error(use_text(value) + " is defined twice");
    defined.push_back(value);
  };
  const auto use = [&](const Value* value) {
    if (value && (value->is_weight || visible.contains(value))) return;
    internal_error(use_text(value) + " is used before it is defined");
  };
  for (const Value* input : graph.inputs) define(input);
  for (const Node* node : graph.nodes) {
    for (const Value* operand : operands_of(*node)) use(operand);
    for (const Graph* region : regions_of(*node)) verify_in_scope(*region, visible);
    for (const Value* result : node->results) {
      if (!result) continue;
      if (result->producer != node) internal_error(use_text(result) + " has the wrong producer");
      define(result);
    }
  }
  for (const Value* output : graph.outputs) use(output);
  for (const Value* value : defined) visible.erase(value);
}

}  // namespace

const Argument* Node::find(std::string_view name) const {
  for (const NamedArgument& argument : arguments) {
    if (argument.name == name) return &argument.value;
  }
  return nullptr;
}

Value* GraphStore::make_value(std::string name, TensorType type) {
  Shape strides = row_major_strides(type.shape);
  return &values_.emplace_back(Value{std::move(name), std::move(type), std::move(strides)});
}

Node* GraphStore::make_node(std::string op, std::vector<NamedArgument> arguments,
                            std::vector<Value*> results, Origin origin) {
  Node* node = &nodes_.emplace_back(
      Node{std::move(op), std::move(arguments), std::move(results), std::move(origin)});
  for (Value* result : node->results) {
    if (result) result->producer = node;
  }
  return node;
}

Graph* GraphStore::make_graph() { return &graphs_.emplace_back(); }

std::vector<Value*> operands_of(const Node& node) {
  std::vector<Value*> operands;
  for_each_operand(const_cast<Node&>(node), [&](Value*& operand) { operands.push_back(operand); });
  return operands;
}

std::vector<Value*> tensors_in(const Argument& argument) {
  return operands_of({.arguments = {{"", argument}}});
}

void for_each_operand(Node& node, const std::function<void(Value*&)>& action) {
  for (NamedArgument& argument : node.arguments) {
    if (auto* value = std::get_if<Value*>(&argument.value); value && *value) action(*value);
    if (auto* values = std::get_if<std::vector<Value*>>(&argument.value)) {
      for (Value*& value : *values) {
        if (value) action(value);
      }
    }
  }
}

std::vector<Graph*> regions_of(const Node& node) {
  std::vector<Graph*> regions;
  for (const NamedArgument& argument : node.arguments) {
    if (const auto* region = std::get_if<Graph*>(&argument.value)) regions.push_back(*region);
  }
  return regions;
}

void for_each_node(const Graph& graph, const std::function<void(Node&)>& action) {
  for (Node* node : graph.nodes) {
    action(*node);
    for (const Graph* region : regions_of(*node)) for_each_node(*region, action);
  }
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

std::string to_string(const Origin& origin) {
  if (origin.file.empty()) return origin.module;
  const std::string place = fmt::format("{}:{}", origin.file, origin.line);
  return origin.module.empty() ? place : fmt::format("{} ({})", origin.module, place);
}

std::string describe(const Origin& origin) {
  const bool is_numbered = origin.module.find_first_of("0123456789") == 0;
  return (is_numbered ? "module " : "") + to_string(origin);
}

std::string to_string(const Node& node) { return node_text(node, ""); }
std::string to_string(const Graph& graph) { return graph_text(graph, "") + "\n"; }

void verify(const Graph& graph) {
  std::unordered_set<const Value*> visible;
  verify_in_scope(graph, visible);
}

}  // namespace ingot::compiler
