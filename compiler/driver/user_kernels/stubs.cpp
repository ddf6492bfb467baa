#include "compiler/driver/user_kernels/stubs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "codegen/clang/format.h"
#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "codegen/text/templates.h"
#include "compiler/driver/user_kernels/types.h"
#include "compiler/driver/user_kernels/uses.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

using Kind = KernelType::Kind;
using Parameters = std::vector<KernelParameter>;

bool has_tensors(const KernelType& type) {
  return type.is_tensor() || std::ranges::any_of(type.items, has_tensors);
}

/// Tensors come first and then the results, which leaves room for defaults at the end.
Parameters parameters_for(const OperatorUse& use) {
  Parameters parameters;
  NameScope names;
  std::size_t results = use.results.size();
  for (const NamedArgument& argument : use.arguments) {
    const KernelType type = natural_type(argument.value, use.is_written(argument).value_or(false));
    if (std::holds_alternative<Option>(argument.value)) continue;
    if (type.kind == Kind::kNone && use.can_ignore(argument)) continue;
    if (use.is_written(argument) == true) results -= tensors_in(argument.value).size();
    parameters.push_back({.name = names.claim(argument.name), .type = type});
  }
  auto at = std::ranges::find_if_not(parameters, has_tensors, &KernelParameter::type);
  for (std::size_t k = 0; k < results; ++k) {
    const OperatorUse::Result& result = use.results[k];
    const Kind kind = result.depends_on_data ? Kind::kDynamicOutput : Kind::kOutput;
    at = 1 + parameters.insert(
                 at, {.name = names.claim(results == 1 ? "result" : fmt::format("result{}", k)),
                      .type = tensor_type(kind, result.type)});
  }
  return parameters;
}

/// Where one use passes None and another a value, both take a std::optional.
void make_optional(std::vector<Parameters>& overloads) {
  std::set<std::string> absent;
  std::map<std::string, KernelType> present;
  for (const Parameters& parameters : overloads) {
    for (const KernelParameter& parameter : parameters) {
      if (parameter.type.kind == Kind::kNone) {
        absent.insert(parameter.name);
      } else {
        present.emplace(parameter.name, parameter.type);
      }
    }
  }
  for (Parameters& parameters : overloads) {
    for (KernelParameter& parameter : parameters) {
      KernelType& type = parameter.type;
      if (!absent.contains(parameter.name) || !present.contains(parameter.name)) continue;
      type = {.kind = Kind::kOptional,
              .items = {type.kind == Kind::kNone ? present[parameter.name] : type}};
    }
  }
}

/// As in "mylib::gain". ATen's name keeps its overload, since the others have implementations.
std::string marker_for(std::string op) {
  if (aten_name(op).empty() && op.ends_with(".default")) op.erase(op.rfind('.'));
  return op.replace(op.find('.'), 1, "::");
}

std::string print_operator(const std::string& op, const std::vector<const OperatorUse*>& uses,
                           NameScope& functions) {
  std::vector<Parameters> overloads;
  for (const OperatorUse* use : uses) overloads.push_back(parameters_for(*use));
  make_optional(overloads);

  const std::string marker = marker_for(op), base = marker.substr(marker.find("::") + 2);
  std::string text, function = functions.claim(base);
  std::set<std::string> printed, signatures;
  for (std::size_t k = 0; k < uses.size(); ++k) {
    std::string signature;
    std::vector<std::string> parameters;
    for (const KernelParameter& parameter : overloads[k]) {
      signature += spell(parameter.type) + ';';
      parameters.push_back(spell(parameter.type) + ' ' + parameter.name);
    }
    const std::string list = fmt::to_string(fmt::join(parameters, ", "));
    if (!printed.insert(list).second) continue;
    // C++ cannot overload on the names of parameters.
    if (!signatures.insert(signature).second) function = functions.claim(base);
    const std::string origin = comment_text(to_string(uses[k]->node->origin));
    if (!origin.empty()) text += fmt::format("// Called at {}.\n", origin);
    text += fmt::format(
        "INGOT_KERNEL({})\ninline ingot::Error {}({}) {{\n  return "
        "ingot::kernel_error({});\n}}\n\n",
        cpp_string(marker), function, list, cpp_string(marker + " is not written yet"));
  }
  return text;
}

}  // namespace

std::string print_kernel_stubs(Model& model, const std::set<std::string>& operators) {
  const std::vector<OperatorUse> uses = find_operator_uses(model);
  std::map<std::string, std::vector<const OperatorUse*>> by_operator;
  for (const OperatorUse& use : uses) {
    if (!operators.contains(use.node->op)) continue;
    if (std::ranges::any_of(use.arguments, is_placeholder, &NamedArgument::value)) continue;
    by_operator[use.node->op].push_back(&use);
  }
  if (by_operator.empty()) return "";
  NameScope functions;
  std::string kernels;
  for (const auto& [op, its_uses] : by_operator) kernels += print_operator(op, its_uses, functions);
  return format_cpp(fill_template("kernel_stubs.h", {{"kernels", kernels}}));
}

}  // namespace ingot::compiler
