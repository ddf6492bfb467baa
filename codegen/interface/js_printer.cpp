#include "codegen/interface/js_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "codegen/interface/c_api_printer.h"
#include "codegen/interface/signature_text.h"
#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

std::string js_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

/// A method called "then" would make a promise of the model.
std::vector<std::string> js_method_names(const Interface& interface) {
  NameScope names = {"constructor", "dispose", "reset", "restoreState", "saveState", "then"};
  std::vector<std::string> all;
  for (const MethodInterface& method : interface.methods) all.push_back(names.claim(method.name));
  return all;
}

std::string_view typed_array(DType dtype) {
  // In the order of DType.
  constexpr std::array<std::string_view, 15> kArrays = {
      "Uint8Array",    "Uint8Array",   "Int8Array",    "Int16Array",     "Int32Array",
      "BigInt64Array", "Uint16Array",  "Uint32Array",  "BigUint64Array", "Uint16Array",
      "Uint16Array",   "Float32Array", "Float64Array", "Float32Array",   "Float64Array"};
  return kArrays[static_cast<int>(dtype)];
}

bool holds_values(const Tree& tree, const std::vector<Port>& ports) {
  if (tree.kind == Tree::Kind::kLeaf) return ports[tree.port].kind != Port::Kind::kAbsent;
  return std::ranges::any_of(tree.children,
                             [&](const Tree& child) { return holds_values(child, ports); });
}

std::string ts_type(const Tree& tree, const std::vector<Port>& ports, bool is_input) {
  if (!holds_values(tree, ports)) return is_input ? "unknown" : "null";
  if (tree.kind == Tree::Kind::kLeaf) {
    const Port& port = ports[tree.port];
    if (port.kind == Port::Kind::kTensor)
      return fmt::format("Tensor<{}>", typed_array(port.type.dtype));
    if (port.scalar.dtype() == DType::kInt64) return is_input ? "number | bigint" : "bigint";
    return port.scalar.dtype() == DType::kBool ? "boolean" : "number";
  }
  const bool is_record = tree.kind == Tree::Kind::kRecord;
  std::vector<std::string> parts;
  for (const Tree& child : tree.children) {
    const bool is_optional = is_input && !holds_values(child, ports);
    const std::string key =
        is_record ? js_string(tree.keys[parts.size()]) + (is_optional ? "?: " : ": ") : "";
    parts.push_back(key + ts_type(child, ports, is_input));
  }
  return is_record ? fmt::format("{{ {} }}", fmt::join(parts, "; "))
                   : fmt::format("[{}]", fmt::join(parts, ", "));
}

/// Text from the archive could end a block comment.
std::string ts_comment_line(const std::string& text) {
  std::string line = comment_text(text);
  for (std::size_t at = 0; (at = line.find("*/", at)) != std::string::npos;) line.insert(++at, " ");
  return " * - " + line + "\n";
}

std::string ts_method(const MethodInterface& method, const std::string& name) {
  const Signature& signature = method.function->signature;
  const InputSymbols symbols(signature);
  std::string comment;
  for (int number = 0; number < std::ssize(signature.inputs); ++number) {
    const Port& port = signature.inputs[number];
    if (port.kind != Port::Kind::kAbsent)
      comment += ts_comment_line(python_path(port) + ": " + describe_port(symbols, port, number));
  }
  for (const Port& port : signature.outputs) {
    if (port.kind != Port::Kind::kAbsent)
      comment += ts_comment_line(fmt::format("Gives {}{}{}", python_path(port),
                                             port.name.empty() ? "" : ": ",
                                             describe_port(symbols, port, -1)));
  }
  for (const std::string& guard : describe_guards(symbols, signature))
    comment += ts_comment_line("Requires " + guard);
  // C++ reserves the rest of JavaScript's words.
  NameScope names = {"arguments",  "await",     "debugger",   "eval",   "extends",
                     "finally",    "function",  "implements", "import", "in",
                     "instanceof", "interface", "let",        "null",   "package",
                     "super",      "typeof",    "var",        "with",   "yield"};
  std::vector<std::string> parameters;
  const Tree& inputs = signature.input_tree;
  for (std::size_t index = 0; index < inputs.children.size(); ++index) {
    if (!holds_values(inputs.children[index], signature.inputs)) continue;
    parameters.push_back(names.claim(inputs.keys[index]) + ": " +
                         ts_type(inputs.children[index], signature.inputs, true));
  }
  return fmt::format("/**\n{} */\n{}({}): {};\n", comment, name, fmt::join(parameters, ", "),
                     ts_type(signature.output_tree, signature.outputs, false));
}

Substitutions js_names(const Interface& interface) {
  return {{"file_stem", interface.file_stem}, {"prefix", c_prefix_for(interface.file_stem)}};
}

}  // namespace

std::string print_js_module(const Interface& interface, bool embeds_weights) {
  Substitutions values = js_names(interface);
  const std::vector<std::string> names = js_method_names(interface);
  for (std::size_t number = 0; number < names.size(); ++number) {
    values["methods"] += fmt::format("{}(...inputs) {{\n  return this.#call({}, inputs);\n}}\n\n",
                                     names[number], number);
  }
  values["has_embedded_weights"] = embeds_weights ? "true" : "false";
  return fill_template("module.mjs", values);
}

std::string print_js_types(const Interface& interface) {
  Substitutions values = js_names(interface);
  const std::vector<std::string> names = js_method_names(interface);
  for (std::size_t number = 0; number < names.size(); ++number)
    values["methods"] += ts_method(interface.methods[number], names[number]) + "\n";
  return fill_template("module.d.mts", values);
}

std::string print_js_definitions(const Interface& interface) {
  return fill_template("js_memory.cpp", js_names(interface));
}

}  // namespace ingot::compiler
