#include "codegen/graph_hash.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

/// Words that two models share only if their methods compute the same.
class CanonicalText {
 public:
  explicit CanonicalText(const Model& model) {
    for (const Method& method : model.methods) {
      add(method.graph);
      for (const Port& port : method.signature.outputs) {
        if (port.kind == Port::Kind::kScalar) add(port.scalar);
      }
      for (const Mutation& mutation : method.mutations) {
        add(mutation.target);
        add(mutation.final_value);
      }
    }
  }

  const std::string& text() const { return text_; }

 private:
  void add_word(std::string_view word) { text_.append(word).push_back(' '); }

  void add(const Graph& graph) {
    add(graph.inputs);
    add(graph.nodes);
    add(graph.outputs);
  }

  void add(const Node* node) {
    const Overloaded add_argument{
        [&](std::monostate) { add_word("None"); },
        [&](const std::string& text) { add_word(fmt::format("{:?}", text)); },
        [&](DType dtype) { add_word(name_of(dtype)); },
        [](Option) {},  // The device that a model was trained on makes no difference.
        [&](Graph* region) { add(*region); },
        [&](const auto& operand) { add(operand); }};
    add_word(node->op);
    for (const NamedArgument& argument : node->arguments) std::visit(add_argument, argument.value);
    add(node->results);
  }

  void add(const Value* value) {
    if (value == nullptr) return add_word("None");
    const auto [entry, is_new] = numbers_.emplace(value, numbers_.size());
    add_word(fmt::format("%{}", entry->second));
    if (is_new) add_word(value->scalar ? to_string(value->scalar) : to_string(value->type));
  }

  void add(Expr scalar) { add_word(to_string(scalar)); }

  template <typename Item>
  void add(const std::vector<Item>& items) {
    add_word("[");
    for (const Item& item : items) add(item);
    add_word("]");
  }

  std::string text_;
  std::unordered_map<const Value*, std::size_t> numbers_;
};

}  // namespace

std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::uint64_t graph_hash(const Model& model) {
  return std::max<std::uint64_t>(hash_of(CanonicalText(model).text()), 1);
}

}  // namespace ingot::compiler
