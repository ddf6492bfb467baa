#include "codegen/interface/c_api_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/interface/c_api_tables.h"
#include "codegen/interface/signature_text.h"
#include "codegen/text/parts.h"
#include "codegen/text/scalar_printer.h"

namespace ingot::compiler {
namespace {

/// `array` is "inputs" or "outputs".
std::string comment_on_ports(const InputSymbols& inputs, const std::vector<Port>& ports,
                             std::string_view array) {
  std::string text;
  int place = 0;
  for (const int number : present_ports(ports)) {
    const Port& port = ports[number];
    text += fmt::format("/// - {}[{}]{}{}: {}{}\n", array, place++, port.name.empty() ? "" : ", ",
                        comment_text(python_path(port)),
                        port.kind == Port::Kind::kScalar
                            ? fmt::format("one {}, ", name_of(port.scalar.dtype()))
                            : "",
                        comment_text(describe_port(inputs, port, array == "inputs" ? number : -1)));
  }
  return text;
}

std::string comment_on_method(const Function& function) {
  const Signature& signature = function.signature;
  const InputSymbols inputs(signature);
  std::string text = fmt::format("/// The method \"{}\".\n", comment_text(function.name)) +
                     comment_on_ports(inputs, signature.inputs, "inputs") +
                     comment_on_ports(inputs, signature.outputs, "outputs");
  for (const std::string& guard : describe_guards(inputs, signature)) {
    text += fmt::format("/// - Requires {}\n", comment_text(guard));
  }
  return text;
}

std::string print_method(const Interface& interface, const MethodInterface& method,
                         const std::string& function) {
  const Signature& signature = method.function->signature;
  Substitutions values = method.substitutions();
  std::string declarations;
  std::vector<std::string> reads, writes;
  NameScope locals;
  for (const MethodParameter& parameter : method.parameters) {
    declarations += fmt::format("{} {}{{}};\n", parameter.type, parameter.name);
    locals.reserve(parameter.name);
  }
  const std::string result = locals.claim("result");
  int input = 0, output = 0;
  for (const int port : present_ports(signature.inputs)) {
    reads.push_back(fmt::format("call.read({}, {});\n", input++, method.input_paths[port]));
  }
  for (const int port : present_ports(signature.outputs)) {
    const std::string& path = method.output_paths[port];
    writes.push_back(fmt::format("call.write({}, {});\n", output++,
                                 path.empty()     ? "*" + result
                                 : path[0] == '.' ? result + "->" + path.substr(1)
                                                  : "(*" + result + ")" + path));
  }
  values.insert({{"read_inputs", declarations + in_parts(reads)},
                 {"write_outputs", in_parts(writes)},
                 {"function", function},
                 {"result", result},
                 {"namespace", interface.name_space}});
  return fill_template("c_api_method.cpp", values) + '\n';
}

/// The sizes and scalars that a runner keeps for the outputs to point at.
std::size_t count_output_numbers(const Signature& signature) {
  std::size_t count = 0;
  for (const int number : present_ports(signature.outputs)) {
    const Port& port = signature.outputs[number];
    count += port.kind == Port::Kind::kScalar ? 1 : port.type.shape.size();
  }
  return count;
}

}  // namespace

std::string c_prefix_for(const std::string& name) {
  const std::string identifier = global_identifier_for(name);
  return identifier.ends_with('_') ? identifier : identifier + '_';
}

std::string print_c_header(const Interface& interface, bool embeds_weights) {
  const std::string prefix = c_prefix_for(interface.file_stem);
  Substitutions values = {{"file_stem", interface.file_stem},
                          {"prefix", prefix},
                          {"guard", fmt::format("INGOT_C_MODEL_{}H", prefix)},
                          {"types", fill_template("c_types", {})}};
  std::vector<std::string> numbers;
  for (const MethodInterface& method : interface.methods) {
    numbers.push_back(fmt::format("{}{}method_{} = {}", comment_on_method(*method.function), prefix,
                                  method.name, numbers.size()));
  }
  values["method_numbers"] = fmt::to_string(fmt::join(numbers, ",\n"));
  values["embedded_weights"] = embeds_weights ? fill_template("c_api_embedded.h", values) : "";
  values["cuda_functions"] =
      interface.target.is_cuda() ? fill_template("c_api_cuda.h", values) : "";
  values["map_weights"] = interface.target.is_cuda() ? "" : fill_template("c_api_map.h", values);
  return fill_template("c_api.h", values);
}

std::string print_c_definitions(const Interface& interface, bool embeds_weights) {
  const std::string inner_namespace = NameScope(interface.names).claim("c_interface");
  Substitutions values = {
      {"file_stem", interface.file_stem},
      {"name", cpp_string(interface.file_stem)},
      {"prefix", c_prefix_for(interface.file_stem)},
      {"namespace", interface.name_space},
      {"inner_namespace", inner_namespace},
      {"model", fmt::format("{}::{}::kModel", interface.name_space, inner_namespace)},
      {"method_count", std::to_string(interface.methods.size())},
      {"tables", print_c_tables(interface)}};
  std::vector<std::string> functions;
  std::size_t numbers = 1;  // An array cannot be empty.
  for (const MethodInterface& method : interface.methods) {
    functions.push_back("call_" + method.name);
    values["methods"] += print_method(interface, method, functions.back());
    numbers = std::max(numbers, count_output_numbers(method.function->signature));
  }
  values["functions"] = fmt::to_string(fmt::join(functions, ", "));
  values["numbers"] = std::to_string(numbers);
  values["embedded_weights"] = embeds_weights ? fill_template("c_api_embedded.cpp", values) : "";
  const bool is_cuda = interface.target.is_cuda();
  values["support_header"] = is_cuda ? "ingot/cuda/c_api.h" : "ingot/c_api.h";
  values["options_namespace"] = is_cuda ? "cuda" : "c_api";
  values["cuda_functions"] = is_cuda ? fill_template("c_api_cuda.cpp", values) : "";
  values["map_weights"] = is_cuda ? "" : fill_template("c_api_map.cpp", values);
  return fill_template("c_api.cpp", values);
}

}  // namespace ingot::compiler
