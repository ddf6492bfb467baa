#include "codegen/harness_printer.h"

#include <fmt/format.h>

#include "codegen/templates.h"

namespace ingot::compiler {
namespace {

std::string print_method(const MethodInterface& method, std::size_t number) {
  const Signature& signature = method.function->signature;
  Substitutions values = method.substitutions();
  values["number"] = std::to_string(number);
  std::string& read_inputs = values["read_inputs"];
  std::string& write_outputs = values["write_outputs"];
  for (const MethodParameter& parameter : method.parameters) {
    read_inputs += fmt::format("{} {}{{}};\n", parameter.type, parameter.name);
  }
  for (std::size_t port = 0; port < signature.inputs.size(); ++port) {
    if (signature.inputs[port].kind == Port::Kind::kAbsent) continue;
    read_inputs +=
        fmt::format("ingot::read(call.inputs[{}], {});\n", port, method.input_paths[port]);
  }
  for (std::size_t port = 0; port < signature.outputs.size(); ++port) {
    if (signature.outputs[port].kind == Port::Kind::kAbsent) continue;
    write_outputs += fmt::format("call.outputs[{}] = ingot::untyped((*this->result{}_){});\n", port,
                                 number, method.output_paths[port]);
  }
  return fill_template("harness_method.cpp", values) + '\n';
}

}  // namespace

std::string print_harness(const Interface& interface) {
  std::string cases;
  std::string methods;
  for (std::size_t number = 0; number < interface.methods.size(); ++number) {
    cases += fmt::format("case {0}:\n  return call{0}({{inputs, outputs}});\n", number);
    methods += print_method(interface.methods[number], number);
  }
  return fill_template("harness.cpp", {{"file_stem", interface.file_stem},
                                       {"namespace", interface.name_space},
                                       {"cases", cases},
                                       {"methods", methods}});
}

}  // namespace ingot::compiler
