#include "compiler/frontend/method.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "compiler/frontend/guards.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/scope.h"

namespace ingot::compiler {
namespace {

using Role = exported::Spec::Kind;

/// Adds a port for each leaf, in order.
void name_ports(const Tree& tree, const std::string& path, std::vector<Port>& ports) {
  if (tree.kind == Tree::Kind::kLeaf) ports.push_back({.kind = Port::Kind::kAbsent, .name = path});
  for (std::size_t i = 0; i < tree.children.size(); ++i) {
    const std::string step = tree.keys.empty() ? std::to_string(i) : tree.keys[i];
    name_ports(tree.children[i], path.empty() ? step : path + "." + step, ports);
  }
}

/// A name that is safe in any language, or none.
std::string identifier_for(const Port& port, const std::string& suffix) {
  std::string name = port.name + "_" + suffix;
  std::ranges::replace(name, '.', '_');
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool is_safe = std::islower(static_cast<unsigned char>(name[0])) != 0 &&
                       std::ranges::all_of(name, is_plain) && name.find("__") == std::string::npos;
  return is_safe ? name : "";
}

void collect_names(const exported::Argument& argument, std::set<std::string>& names) {
  if (argument.kind == exported::Argument::Kind::kName) names.insert(argument.text);
  for (const exported::Argument& item : argument.items) collect_names(item, names);
}

std::set<std::string> names_used_in(const exported::Graph& graph) {
  std::set<std::string> names;
  for (const exported::Node& node : graph.nodes) {
    for (const exported::NamedArgument& input : node.inputs) collect_names(input.value, names);
  }
  for (const exported::Argument& output : graph.outputs) collect_names(output, names);
  return names;
}

Shape to_shape(const std::vector<std::int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

bool is_same_tensor(const StoredTensor& stored, const SavedTensor& saved) {
  const Value& value = *stored.value;
  return stored.storage.data() == saved.storage.span.data() && value.type.dtype == saved.dtype &&
         value.type.shape == to_shape(saved.shape) && value.strides == to_shape(saved.strides) &&
         value.storage_offset == saved.offset;
}

class MethodImporter {
 public:
  MethodImporter(const exported::Program& program, TensorStore& tensors, Model& model,
                 Method& method, bool may_have_merged_inputs)
      : may_have_merged_inputs_(may_have_merged_inputs),
        program_(program),
        graph_(program.graph),
        tensors_(tensors),
        method_(method),
        signature_(method.signature),
        symbols_(program.ranges),
        emitter_(model, method, symbols_),
        scope_(emitter_, program.graph),
        used_(names_used_in(program.graph)),
        first_stored_(model.tensors.size()) {}

  void run() {
    signature_.input_tree = program_.input_tree;
    signature_.output_tree = program_.output_tree;
    name_ports(signature_.input_tree, "", signature_.inputs);
    name_ports(signature_.output_tree, "", signature_.outputs);

    for (const auto& [role, name, is_in_state_dict] : program_.input_specs) {
      if (role == Role::kStored) first_names_.emplace(tensors_.identity_of(name), name);
    }
    std::vector<Argument> inputs(graph_.inputs.size());
    import_user_inputs(inputs);
    import_guards(program_, emitter_, signature_);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const exported::Spec& spec = program_.input_specs[i];
      if (spec.kind != Role::kStored || !used_.contains(graph_.inputs[i].text)) continue;
      inputs[i] = stored_tensor(spec.name);
      if (as_tensor(inputs[i])->type != scope_.make_tensor(graph_.inputs[i].text)->type) {
        refuse("{} is saved with another type or shape than the graph expects", spec.name);
      }
    }
    import_outputs(scope_.run(inputs));
  }

 private:
  std::vector<std::size_t> user_input_slots() const {
    std::vector<std::size_t> slots;
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      if (program_.input_specs[i].kind == Role::kUser) slots.push_back(i);
    }
    return slots;
  }

  void declare_symbols(const std::vector<std::size_t>& slots) {
    std::vector<SymbolTable::InputSize> sizes;
    for (std::size_t port = 0; port < slots.size(); ++port) {
      const std::string& name = graph_.inputs[slots[port]].text;
      const Port& input = signature_.inputs[port];
      if (graph_.scalars.contains(name)) {
        sizes.push_back({&graph_.scalars.at(name), identifier_for(input, "value")});
      } else if (graph_.tensors.contains(name)) {
        const std::vector<exported::Scalar>& shape = graph_.tensors.at(name).sizes;
        for (std::size_t dim = 0; dim < shape.size(); ++dim) {
          sizes.push_back({&shape[dim], identifier_for(input, fmt::format("dim{}", dim))});
        }
      }
    }
    signature_.symbols = symbols_.declare_inputs(sizes);
  }

  void import_user_inputs(std::vector<Argument>& inputs) {
    const std::vector<std::size_t> slots = user_input_slots();
    declare_symbols(slots);
    std::vector<const Port*> unused;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const exported::Argument& input = graph_.inputs[slots[i]];
      if (input.kind != exported::Argument::Kind::kName) continue;
      Port& port = signature_.inputs[i];
      Argument& value = inputs[slots[i]];
      if (scope_.is_scalar(input)) {
        value = symbols_.find(graph_.scalars.at(input.text));
        if (std::get<Expr>(value)->symbols.empty()) continue;
      } else {
        value = method_.graph.inputs.emplace_back(scope_.make_tensor(input.text));
        user_tensors_[input.text] = method_.graph.inputs.back();
        if (!used_.contains(input.text)) unused.push_back(&port);
      }
      describe(port, value);
    }
    for (const Port* port : unused) warn_if_merged(*port);
  }

  void warn_if_merged(const Port& port) {
    const auto is_alike = [&](const Port& other) {
      return &other != &port && other.kind == Port::Kind::kTensor && other.type == port.type;
    };
    if (!may_have_merged_inputs_ || std::ranges::none_of(signature_.inputs, is_alike)) return;
    emitter_.model.warn(fmt::format(
        "{} does not use its input {}; export merges two inputs whose samples are one tensor",
        method_.name, port.name));
  }

  static void describe(Port& port, const Argument& value) {
    if (const auto* tensor = std::get_if<Value*>(&value)) {
      port.kind = Port::Kind::kTensor;
      port.type = (*tensor)->type;
    } else if (const auto* scalar = std::get_if<Expr>(&value)) {
      port.kind = Port::Kind::kScalar;
      port.scalar = *scalar;
    }
  }

  Value* stored_tensor(const std::string& name) {
    const SavedTensor saved = tensors_.load(name);
    std::vector<StoredTensor>& stored = emitter_.model.tensors;
    for (const StoredTensor& earlier : std::span(stored).subspan(first_stored_)) {
      if (is_same_tensor(earlier, saved)) return earlier.value;
    }
    Value* value = emitter_.model.store.make_value(
        first_names_.emplace(tensors_.identity_of(name), name).first->second,
        {saved.dtype, to_shape(saved.shape)});
    value->strides = to_shape(saved.strides);
    value->storage_offset = saved.offset;
    stored.push_back({value, saved.storage.span, saved.storage.owner});
    return method_.graph.inputs.emplace_back(value);
  }

  void add_mutation(Value* target, Value* final_value) {
    if (final_value->type != target->type) {
      final_value = emitter_.emit_tensor("aten.copy.default",
                                         {{"self", target}, {"src", final_value}}, target->type);
    }
    // Each name of a tied tensor has an output.
    if (std::ranges::count(method_.mutations, target, &Mutation::target) == 0) {
      method_.mutations.push_back({target, final_value});
    }
  }

  void import_outputs(const std::vector<Argument>& outputs) {
    auto port = signature_.outputs.begin();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto& [role, name, is_in_state_dict] = program_.output_specs[i];
      if (role == Role::kStored) {
        add_mutation(stored_tensor(name), as_tensor(outputs[i]));
      } else if (role == Role::kInputMutation) {
        require_well_formed(user_tensors_.contains(name), "an output updates no input");
        add_mutation(user_tensors_.at(name), as_tensor(outputs[i]));
      } else if (role == Role::kUser) {
        describe(*port, outputs[i]);
        if ((port++)->kind == Port::Kind::kTensor)
          method_.graph.outputs.push_back(as_tensor(outputs[i]));
      }
    }
  }

  bool may_have_merged_inputs_;
  const exported::Program& program_;
  const exported::Graph& graph_;
  TensorStore& tensors_;
  Method& method_;
  Signature& signature_;
  SymbolTable symbols_;
  Emitter emitter_;
  Scope scope_;
  std::set<std::string> used_;
  std::size_t first_stored_;  ///< Earlier ones belong to other methods.
  std::map<std::string, Value*> user_tensors_;
  /// By identity. Parameters and buffers come first, so a tied one is not called lifted_tensor_0.
  std::map<std::string, std::string> first_names_;
};

}  // namespace

void import_method(const exported::Program& program, TensorStore& tensors, Model& model,
                   Method& method, bool may_have_merged_inputs) {
  MethodImporter(program, tensors, model, method, may_have_merged_inputs).run();
}

}  // namespace ingot::compiler
