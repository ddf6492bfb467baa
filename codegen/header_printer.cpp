#include "codegen/header_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "codegen/input_symbols.h"
#include "codegen/templates.h"

namespace ingot::compiler {
namespace {

std::string describe_range(Range range) {
  if (range.max == Range::kInfinity) {
    return range.min == -Range::kInfinity ? "any" : fmt::format("{} or more", range.min);
  }
  if (range.min == -Range::kInfinity) return fmt::format("up to {}", range.max);
  return fmt::format("{} to {}", range.min, range.max);
}

/// What a caller may pass or will get. `place` says where an input is, and is empty for an output.
std::string describe_number(const InputSymbols& inputs, const InputNumber& place) {
  for (const InputSymbol& symbol : inputs.symbols()) {
    if (symbol.source != place) continue;
    if (place.expected.dtype() != DType::kInt64) return "any";
    const std::string range = describe_range(inputs.source_range(symbol));
    return std::abs(symbol.scale) == 1
               ? range
               : fmt::format("{} in steps of {}", range, std::abs(symbol.scale));
  }
  const auto is_input = [&](Symbol symbol) { return inputs.find(symbol) != nullptr; };
  const bool is_known = std::ranges::all_of(place.expected->symbols, is_input);
  return is_known ? inputs.describe(place.expected) : "set by the data";
}

/// `number` is the port's among the inputs, or -1 for an output.
std::string describe_port(const InputSymbols& inputs, const Port& port, int number) {
  if (port.kind == Port::Kind::kScalar) {
    return describe_number(inputs, {number, InputNumber::kScalar, port.scalar});
  }
  std::vector<std::string> sizes;
  for (int dimension = 0; dimension < std::ssize(port.type.shape); ++dimension) {
    sizes.push_back(
        describe_number(inputs, {number, dimension, integer(port.type.shape[dimension])}));
  }
  return fmt::format("{}[{}]{}", name_of(port.type.dtype), fmt::join(sizes, ", "),
                     port.is_mutated ? ", changed in place" : "");
}

std::string comment_section(std::string_view title, const std::vector<std::string>& lines) {
  std::string text = lines.empty() ? "" : fmt::format("/// {}\n", title);
  for (const std::string& line : lines) text += fmt::format("/// - {}\n", comment_text(line));
  return text;
}

std::string describe_method(const MethodInterface& method) {
  const Signature& signature = method.function->signature;
  const InputSymbols inputs(signature);
  std::vector<std::string> takes, requirements, returns;
  for (int port = 0; port < std::ssize(signature.inputs); ++port) {
    if (signature.inputs[port].kind == Port::Kind::kAbsent) continue;
    takes.push_back(method.input_paths[port] + ": " +
                    describe_port(inputs, signature.inputs[port], port));
  }
  for (const Guard& guard : signature.guards) {
    if (!is_true(guard.condition)) requirements.push_back(inputs.describe(guard.condition));
  }
  for (int port = 0; port < std::ssize(signature.outputs); ++port) {
    if (signature.outputs[port].kind == Port::Kind::kAbsent) continue;
    std::string path = method.output_paths[port];
    if (path.starts_with('.')) path.erase(0, 1);
    returns.push_back(path + (path.empty() ? "" : ": ") +
                      describe_port(inputs, signature.outputs[port], -1));
  }
  return comment_section("Takes", takes) + comment_section("Requires", requirements) +
         comment_section("Returns", returns);
}

std::string include_guard(std::string name) {
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return "INGOT_MODEL_" + name + (name.ends_with('_') ? "H" : "_H");
}

}  // namespace

std::string print_header(const Plan& plan, const Interface& interface) {
  std::string runner_methods;
  std::string functions;
  for (std::size_t index = 0; index < interface.methods.size(); ++index) {
    const MethodInterface& method = interface.methods[index];
    Substitutions values = method.substitutions();
    values["description"] = describe_method(method);
    values["heap_note"] =
        plan.memory[index].heap_slots == 0
            ? ""
            : "/// Some sizes depend on data and have no bound, so `call_memory` needs a heap.";
    runner_methods += fill_template("runner_method.h", values) + '\n';
    functions += fill_template("method.h", values) + '\n';
  }
  return fill_template("model.h", {{"file_stem", interface.file_stem},
                                   {"namespace", interface.name_space},
                                   {"guard", include_guard(interface.name_space)},
                                   {"array_header", interface.has_arrays ? "#include <array>" : ""},
                                   {"structs", interface.struct_definitions},
                                   {"state_bytes", std::to_string(plan.state_bytes)},
                                   {"runner_methods", runner_methods},
                                   {"functions", functions}});
}

}  // namespace ingot::compiler
