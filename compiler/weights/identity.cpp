#include "compiler/weights/identity.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

/// A dropout's rate or a batch norm's momentum, in a model that was exported for evaluation.
bool is_only_for_training(const Node& node, const NamedArgument& argument) {
  if (argument.name != "p" && argument.name != "momentum") return false;
  const auto turns_training_off = [](const NamedArgument& flag) {
    const Expr* value = std::get_if<Expr>(&flag.value);
    return flag.name.starts_with("train") && value != nullptr && *value == boolean(false);
  };
  return node.op.starts_with("aten._native_batch_norm_legit_no_training") ||
         std::ranges::any_of(node.arguments, turns_training_off);
}

/// Words that two graphs share only if they compute the same.
class CanonicalText {
 public:
  const std::string& text() const { return text_; }

  /// For a value that comes from outside.
  void declare(const Value* value, std::string_view name) {
    add(value);
    add_word(fmt::format("{:?}", name));
  }

  void add(const Method& method) {
    add(method.graph);
    for (const Port& port : method.signature.outputs) {
      if (port.kind == Port::Kind::kScalar) add(port.scalar);
    }
    for (const Mutation& mutation : method.mutations) {
      add(mutation.target);
      add(mutation.final_value);
    }
  }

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
    for (const NamedArgument& argument : node->arguments) {
      if (!is_only_for_training(*node, argument)) std::visit(add_argument, argument.value);
    }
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

 private:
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
  CanonicalText words;
  for (const StoredTensor& tensor : model.tensors) words.declare(tensor.value, tensor.value->name);
  for (const Method& method : model.methods) words.add(method);
  return hash_of(words.text());
}

std::uint64_t state_identity(const Plan& plan) {
  std::string text = fmt::to_string(plan.graph_hash);
  for (std::size_t index = 0; index < plan.program.state.size(); ++index) {
    const Buffer& buffer = *plan.program.state[index].buffer;
    text += fmt::format(" {} {} {:?}", plan.state_offsets[index],
                        to_string(TensorType{buffer.dtype, buffer.shape}), buffer.name);
  }
  return hash_of(text);
}

std::uint64_t Recipes::of(const Value& value) {
  if (const auto found = known_.find(&value); found != known_.end()) return found->second;
  CanonicalText words;
  if (value.producer == nullptr) {
    words.declare(&value, value.name);
  } else {
    for (const Value* operand : operands_of(*value.producer))
      words.declare(operand, fmt::to_string(of(*operand)));
    words.add(value.producer);
    words.add(&value);
  }
  return known_[&value] = hash_of(words.text());
}

}  // namespace ingot::compiler
