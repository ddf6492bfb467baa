#include "codegen/interface/header_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ingot/version.h>
#include <algorithm>
#include <cctype>

#include "codegen/interface/embedded_weights.h"
#include "codegen/interface/memory_constants.h"
#include "codegen/interface/signature_text.h"
#include "codegen/text/templates.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

std::string comment_section(std::string_view title, const std::vector<std::string>& lines) {
  std::string text = lines.empty() ? "" : fmt::format("/// {}\n", title);
  for (const std::string& line : lines) text += fmt::format("/// - {}\n", comment_text(line));
  return text;
}

std::string describe_method(const MethodInterface& method) {
  const Signature& signature = method.function->signature;
  const InputSymbols inputs(signature);
  std::vector<std::string> takes, returns;
  for (int port = 0; port < std::ssize(signature.inputs); ++port) {
    if (signature.inputs[port].kind == Port::Kind::kAbsent) continue;
    takes.push_back(method.input_paths[port] + ": " +
                    describe_port(inputs, signature.inputs[port], port));
  }
  for (int port = 0; port < std::ssize(signature.outputs); ++port) {
    if (signature.outputs[port].kind == Port::Kind::kAbsent) continue;
    std::string path = method.output_paths[port];
    if (path.starts_with('.')) path.erase(0, 1);
    returns.push_back(path + (path.empty() ? "" : ": ") +
                      describe_port(inputs, signature.outputs[port], -1));
  }
  return comment_section("Takes", takes) +
         comment_section("Requires", describe_guards(inputs, signature)) +
         comment_section("Returns", returns);
}

std::string describe(const PrecisionPolicy& policy) {
  const std::string_view name =
      policy.precision == Precision::kArchive ? "as exported" : name_of(policy.precision);
  return fmt::format("{}{}", name, policy.exceptions.empty() ? "" : ", with exceptions");
}

std::string include_guard(std::string name) {
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return "INGOT_MODEL_" + name + (name.ends_with('_') ? "H" : "_H");
}

}  // namespace

std::string print_header(const Plan& plan, const Interface& interface, bool embeds_weights) {
  const std::string prefix = plan.program.target.is_cuda() ? "cuda_" : "";
  constexpr const char* kWidthCheck =
      "static_assert(sizeof(ingot::Index) == 8, \"the weights or the state need a 64-bit "
      "target\");";
  std::string runner_methods;
  std::string functions;
  NameScope names = interface.names;
  for (std::size_t index = 0; index < interface.methods.size(); ++index) {
    const MethodInterface& method = interface.methods[index];
    Substitutions values = method.substitutions();
    values["description"] = describe_method(method);
    values["memory_constant"] = print_memory_constant(plan, index, method.name, names);
    values["heap_note"] =
        plan.memory[index].heap_slots == 0
            ? ""
            : "/// Some sizes depend on data and have no bound, so `call_memory` needs a heap.";
    runner_methods += fill_template("runner_method.h", values) + '\n';
    functions += fill_template(prefix + "method.h", values) + '\n';
  }
  return fill_template(
      prefix + "model.h",
      {{"file_stem", interface.file_stem},
       {"namespace", interface.name_space},
       {"version",
        fmt::format("{}.{}.{}", INGOT_VERSION_MAJOR, INGOT_VERSION_MINOR, INGOT_VERSION_PATCH)},
       {"precision", describe(plan.program.precision)},
       {"guard", include_guard(interface.name_space)},
       {"array_header", interface.has_arrays ? "#include <array>" : ""},
       {"structs", interface.struct_definitions},
       {"embedded_weights", embeds_weights ? declare_embedded_weights(plan) : ""},
       {"width_check",
        std::max(plan.weight_bytes, plan.state_bytes) > INT32_MAX ? kWidthCheck : ""},
       {"state_bytes", std::to_string(plan.state_bytes)},
       {"runner_methods", runner_methods},
       {"functions", functions}});
}

}  // namespace ingot::compiler
