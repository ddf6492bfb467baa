#include "compiler/driver/user_kernels/uses.h"

#include <algorithm>
#include <set>

#include "compiler/frontend/written_operands.h"

namespace ingot::compiler {
namespace {

OperatorUse describe_use(Graph& graph, Node& node, const std::set<Symbol>& known) {
  OperatorUse use{&graph, &node, find_schema(node.op), node.arguments};
  const bool is_marked = std::erase_if(use.arguments, [](const NamedArgument& argument) {
                           return argument.name == kWrittenOperands;
                         }) > 0;
  use.is_functional = is_marked || use.schema != nullptr;
  for (int position = 0; position < std::ssize(node.results); ++position) {
    const Value* result = node.results[position];
    if (result == nullptr) continue;
    const auto is_new = [&](Sym size) {
      return !std::ranges::all_of(size.symbols(), [&](Symbol s) { return known.contains(s); });
    };
    use.results.push_back(
        {position, result->type, std::ranges::any_of(result->type.shape, is_new)});
  }
  return use;
}

void add_symbols(const std::vector<Value*>& values, std::set<Symbol>& known) {
  const auto add = [&](const SymbolSet& symbols) { known.insert(symbols.begin(), symbols.end()); };
  for (const Value* value : values) {
    if (value == nullptr) continue;
    if (value->scalar) add(value->scalar->symbols);
    for (const Sym size : value->type.shape) add(size.symbols());
  }
}

/// `known` has the symbols that have values where the graph starts.
void collect(Graph& graph, std::set<Symbol> known, std::vector<OperatorUse>& uses) {
  add_symbols(graph.inputs, known);
  for (Node* node : graph.nodes) {
    const std::vector<Graph*> regions = regions_of(*node);
    if (regions.empty()) uses.push_back(describe_use(graph, *node, known));
    // The region of a write only says which elements it means.
    if (node->op != "ingot.write") {
      for (Graph* region : regions) collect(*region, known, uses);
    }
    add_symbols(node->results, known);
  }
}

}  // namespace

const Parameter* OperatorUse::parameter(const std::string& name) const {
  if (schema == nullptr) return nullptr;
  const auto found = std::ranges::find(schema->parameters, name, &Parameter::name);
  return found == schema->parameters.end() ? nullptr : &*found;
}

std::optional<bool> OperatorUse::is_written(const NamedArgument& argument) const {
  if (const Parameter* declared = parameter(argument.name)) return declared->is_written;
  const auto* written = std::get_if<std::vector<Value*>>(node->find(kWrittenOperands));
  if (written == nullptr) return std::nullopt;
  return std::ranges::any_of(tensors_in(argument.value), [&](const Value* operand) {
    return std::ranges::count(*written, operand) > 0;
  });
}

bool OperatorUse::can_ignore(const NamedArgument& argument) const {
  const Parameter* declared = parameter(argument.name);
  return std::holds_alternative<Option>(argument.value) ||
         (declared && declared->default_value &&
          is_same_constant(argument.value, *declared->default_value));
}

std::vector<OperatorUse> find_operator_uses(Model& model) {
  std::vector<OperatorUse> uses;
  for (Method& method : model.methods) {
    const std::vector<Symbol>& symbols = method.signature.symbols;
    collect(method.graph, {symbols.begin(), symbols.end()}, uses);
  }
  return uses;
}

std::optional<std::vector<Argument>> items_of(const Argument& value) {
  if (const auto* numbers = std::get_if<std::vector<Expr>>(&value)) {
    return std::vector<Argument>(numbers->begin(), numbers->end());
  }
  const auto* tensors = std::get_if<std::vector<Value*>>(&value);
  if (tensors == nullptr) return std::nullopt;
  std::vector<Argument> items;
  for (Value* tensor : *tensors) items.push_back(tensor ? Argument(tensor) : Argument());
  return items;
}

bool is_placeholder(const Argument& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr && text->starts_with("<as_") && text->ends_with('>');
}

bool is_same_constant(const Argument& a, const Argument& b) {
  if (a == b) return true;
  if (const auto first = items_of(a), second = items_of(b); first && second) {
    return std::ranges::equal(*first, *second, is_same_constant);
  }
  const auto *first = std::get_if<Expr>(&a), *second = std::get_if<Expr>(&b);
  if (!first || !second || !real_value(*first) || !real_value(*second)) return false;
  if (integer_value(*first) && integer_value(*second)) {
    return integer_value(*first) == integer_value(*second);
  }
  return static_cast<float>(*real_value(*first)) == static_cast<float>(*real_value(*second));
}

}  // namespace ingot::compiler
