#include "codegen/interface/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {
namespace {

/// What the templates declare or use wherever a method, a parameter or a struct is visible.
NameScope template_names() {
  return {"Call",          "Error",         "Index",
          "Kernels",       "Runner",        "Weights",
          "call",          "call_executor", "call_memory",
          "check_inputs",  "checked",       "kStateBytes",
          "kStateEntries", "kStateLayout",  "kWeightsLayout",
          "model_weights", "refusal",       "initialize_state",
          "finish_call",   "storage_",      "call_queue",
          "enqueue_steps", "kSteps",        "kernels"};
}

constexpr const char* kRunnerMembers[] = {"copy_state_from", "reserve",    "reset",
                                          "restore_state",   "save_state", "set_weights",
                                          "set_interrupt",   "set_stream", "synchronize"};

bool is_present(const Tree& tree, const std::vector<Port>& ports) {
  if (tree.kind == Tree::Kind::kLeaf) return ports[tree.port].kind != Port::Kind::kAbsent;
  return std::ranges::any_of(tree.children,
                             [&](const Tree& child) { return is_present(child, ports); });
}

/// Reserves what the keys become: those of `tree` itself when claimed in `scope`, the rest as
/// members.
void reserve_keys(const Tree& tree, NameScope scope, NameScope& names) {
  for (const std::string& identifier : scope.claim_all(tree.keys)) names.reserve(identifier);
  for (const Tree& child : tree.children) reserve_keys(child, {}, names);
}

std::string leaf_type(const Port& port) {
  if (port.kind == Port::Kind::kScalar) return std::string(cpp_type(port.scalar.dtype()));
  return fmt::format("ingot::View<{}{}, {}>", port.is_mutated ? "" : "const ",
                     cpp_type(port.type.dtype), port.type.shape.size());
}

/// A tree as a C++ type, and the way from a value of that type to each port.
struct TypedTree {
  std::string type;
  bool is_aggregate = false;
  std::vector<std::pair<int, std::string>> paths;
};

/// Declares a struct for each distinct record or mixed sequence. Equal ones are a single type, so
/// that what one call returns can be passed to the next.
class TypeBuilder {
 public:
  explicit TypeBuilder(Interface& interface) : interface_(interface) {}

  /// `tree` is present. A struct without a Python name is named after `role`.
  TypedTree build(const Tree& tree, const std::vector<Port>& ports, const std::string& role) {
    if (tree.kind == Tree::Kind::kLeaf)
      return {leaf_type(ports[tree.port]), false, {{tree.port, ""}}};
    const bool is_sequence = tree.kind == Tree::Kind::kSequence;
    std::vector<std::string> keys;
    std::vector<TypedTree> children;
    for (std::size_t index = 0; index < tree.children.size(); ++index) {
      if (!is_present(tree.children[index], ports)) continue;
      keys.push_back(is_sequence ? fmt::format("item{}", index) : tree.keys[index]);
      children.push_back(
          build(tree.children[index], ports, is_sequence ? role + "_item" : keys.back()));
    }
    const auto is_like_first = [&](const TypedTree& child) {
      return child.type == children[0].type;
    };
    if (is_sequence && children.size() == tree.children.size() &&
        std::ranges::all_of(children, is_like_first)) {
      return make_array(children);
    }
    return make_struct(tree.class_name, role, NameScope().claim_all(keys), children);
  }

 private:
  static void add_paths(TypedTree& parent, const std::string& step, const TypedTree& child) {
    for (const auto& [port, path] : child.paths) parent.paths.emplace_back(port, step + path);
  }

  TypedTree make_array(const std::vector<TypedTree>& items) {
    interface_.has_arrays = true;
    TypedTree array = {fmt::format("std::array<{}, {}>", items[0].type, items.size()), true};
    for (std::size_t index = 0; index < items.size(); ++index) {
      add_paths(array, fmt::format("[{}]", index), items[index]);
    }
    return array;
  }

  TypedTree make_struct(const std::string& class_name, const std::string& role,
                        const std::vector<std::string>& names,
                        const std::vector<TypedTree>& members) {
    TypedTree record = {.is_aggregate = true};
    std::string body;
    for (std::size_t index = 0; index < members.size(); ++index) {
      body += fmt::format("  {} {};\n", members[index].type, names[index]);
      add_paths(record, "." + names[index], members[index]);
    }
    std::string& name = structs_[{class_name, body}];
    if (name.empty()) {
      name = interface_.names.claim(type_name_for(class_name.empty() ? role : class_name));
      interface_.struct_definitions += fmt::format("struct {} {{\n{}}};\n\n", name, body);
    }
    record.type = name;
    return record;
  }

  Interface& interface_;
  std::map<std::pair<std::string, std::string>, std::string> structs_;
};

void describe_inputs(MethodInterface& method, TypeBuilder& types, NameScope names) {
  const Signature& signature = method.function->signature;
  const Tree& arguments = signature.input_tree;
  const std::vector<std::string> identifiers = names.claim_all(arguments.keys);
  method.input_paths.resize(signature.inputs.size());
  for (std::size_t index = 0; index < arguments.children.size(); ++index) {
    if (!is_present(arguments.children[index], signature.inputs)) continue;
    const TypedTree typed =
        types.build(arguments.children[index], signature.inputs, arguments.keys[index]);
    method.parameters.push_back({typed.type, identifiers[index], typed.is_aggregate});
    for (const auto& [port, path] : typed.paths)
      method.input_paths[port] = identifiers[index] + path;
  }
}

void describe_outputs(MethodInterface& method, TypeBuilder& types) {
  const Signature& signature = method.function->signature;
  method.output_type = "void";
  method.output_paths.resize(signature.outputs.size());
  if (signature.outputs.empty() || !is_present(signature.output_tree, signature.outputs)) return;
  const TypedTree typed =
      types.build(signature.output_tree, signature.outputs, method.name + "_output");
  method.output_type = typed.type;
  for (const auto& [port, path] : typed.paths) method.output_paths[port] = path;
}

std::vector<MethodInterface> name_methods(const Program& program, NameScope& names) {
  for (const char* member : kRunnerMembers) names.reserve(member);
  std::vector<std::string> given;
  for (const Function& function : program.functions) given.push_back(function.name);
  std::vector<MethodInterface> methods;
  for (const std::string& name : names.claim_all(given)) {
    methods.push_back({.function = &program.functions[methods.size()],
                       .name = name,
                       .memory_function = names.claim(name + "_memory"),
                       .steps_namespace = names.claim(name + "_steps")});
  }
  return methods;
}

}  // namespace

Substitutions MethodInterface::substitutions() const {
  std::vector<std::string> declarations, arguments;
  for (const MethodParameter& parameter : parameters) {
    const std::string type =
        parameter.is_aggregate ? "const " + parameter.type + "&" : parameter.type;
    declarations.push_back(type + " " + parameter.name);
    arguments.push_back(parameter.name);
  }
  return {{"method", name},
          {"memory_function", memory_function},
          {"steps_namespace", steps_namespace},
          {"output_type", output_type},
          {"parameters", fmt::to_string(fmt::join(declarations, ", "))},
          {"arguments", fmt::to_string(fmt::join(arguments, ", "))},
          {"comma", parameters.empty() ? "" : ", "}};
}

Interface describe_interface(const Program& program, const std::string& name) {
  Interface interface = {.file_stem = name,
                         .name_space = global_identifier_for(name, program.target),
                         .names = template_names()};
  interface.target = program.target;
  interface.methods = name_methods(program, interface.names);
  NameScope parameter_names = template_names();
  for (const MethodInterface& method : interface.methods)
    parameter_names.reserve(method.steps_namespace);
  // A struct gives way to the user's names, since a variable would hide a type of the same name.
  for (const Function& function : program.functions) {
    reserve_keys(function.signature.input_tree, parameter_names, interface.names);
    reserve_keys(function.signature.output_tree, {}, interface.names);
  }
  TypeBuilder types(interface);
  for (MethodInterface& method : interface.methods) {
    describe_inputs(method, types, parameter_names);
    describe_outputs(method, types);
  }
  return interface;
}

}  // namespace ingot::compiler
