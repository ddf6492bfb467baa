#include "codegen/steps/libtorch_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

using Form = LibtorchArgument::Form;

constexpr std::string_view kAten = "aten.";

/// Only ATen's own operators have C++ declarations.
bool is_declared(const LibtorchCall& call) { return call.op.starts_with(kAten); }

/// "add" for "aten.add.Tensor".
std::string_view aten_name(std::string_view op) {
  return op.substr(kAten.size(), op.rfind('.') - kAten.size());
}

/// As in "at::_ops::add_Tensor::call". Unlike `at::add`, it has the schema's parameters in order.
std::string function_of(std::string_view op) {
  const std::string_view overload = op.substr(op.rfind('.') + 1);
  return fmt::format("at::_ops::{}{}::call", aten_name(op),
                     overload == "default" ? "" : "_" + std::string(overload));
}

/// One header declares `add`, `add_` and `add_functional`; one both `__and__` and `__iand__`.
std::string header_of(std::string_view op) {
  std::string_view name = aten_name(op);
  if (name.starts_with("__") && name.ends_with("__")) {
    name = name.substr(2, name.size() - 4);
    if (name.starts_with('i')) name.remove_prefix(1);
  }
  for (const std::string_view suffix : {"_", "_functional"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return fmt::format("ATen/ops/{}_ops.h", name);
}

std::string scalar_type_code(DType dtype) {
  // In the order of DType.
  constexpr std::array<std::string_view, 15> kNames = {
      "Bool",   "Byte", "Char",     "Short", "Int",    "Long",         "UInt16",       "UInt32",
      "UInt64", "Half", "BFloat16", "Float", "Double", "ComplexFloat", "ComplexDouble"};
  return fmt::format("at::k{}", kNames[static_cast<int>(dtype)]);
}

std::string option_code(Option option) {
  if (option.kind == Option::Kind::kDevice) return "at::Device(at::kCPU)";
  if (option.kind == Option::Kind::kLayout) {
    return option.number == 0 ? "at::kStrided" : fmt::format("at::Layout({})", option.number);
  }
  constexpr std::array<std::string_view, 4> kFormats = {"Contiguous", "Preserve", "ChannelsLast",
                                                        "ChannelsLast3d"};
  return fmt::format("at::MemoryFormat::{}", kFormats.at(option.number));
}

std::string list_type(const LibtorchArgument& list) {
  switch (list.form) {
    case Form::kTensors:
      return "at::TensorList";
    case Form::kOptionalTensors:
      return "c10::List<std::optional<at::Tensor>>";
    case Form::kScalars:
      return "at::ArrayRef<at::Scalar>";
    case Form::kIntegers:
      return "at::IntArrayRef";
    case Form::kSizes:
      return "c10::SymIntArrayRef";
    case Form::kReals:
      return "at::ArrayRef<double>";
    default:
      return fmt::format("std::array<bool, {}>", list.elements.size());
  }
}

class CallPrinter {
 public:
  CallPrinter(const Spelling& spelling, NameScope locals)
      : spelling_(spelling), locals_(std::move(locals)) {}

  LibtorchStatements print(const LibtorchCall& call) && {
    std::vector<std::string> arguments;
    for (const LibtorchArgument& each : call.arguments) arguments.push_back(argument(each));
    std::string function;
    if (is_declared(call)) {
      function = function_of(call.op);
    } else {
      function = locals_.claim("custom");
      text_.invocation += fmt::format("static const ingot::libtorch::CustomOperator {}({});\n",
                                      function, cpp_string(call.schema));
    }
    const std::string invocation = fmt::format("{}({})", function, fmt::join(arguments, ", "));
    if (std::ranges::none_of(call.results, &std::optional<DenseTensor>::has_value)) {
      text_.invocation += invocation + ";\n";
    } else {
      take_results(call, invocation);
    }
    return std::move(text_);
  }

 private:
  void take_results(const LibtorchCall& call, const std::string& invocation) {
    const std::string results = locals_.claim("results");
    text_.invocation +=
        fmt::format("const ingot::libtorch::Results {}({});\n", results, invocation);
    for (std::size_t k = 0; k < call.results.size(); ++k) {
      if (!call.results[k]) continue;
      const Shape& shape = call.results[k]->shape;
      for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        const std::optional<Symbol> size = shape[dim].symbol();
        if (!size || !contains(call.sizes, *size)) continue;
        text_.invocation +=
            fmt::format("{} = {}[{}].size({});\n", spelling_.symbol(*size), results, k, dim);
      }
      store(fmt::format("{}[{}]", results, k), *call.results[k]);
    }
  }

  void store(const std::string& tensor, const DenseTensor& destination) {
    text_.stores += fmt::format("ingot::libtorch::store({}, {});\n", tensor,
                                cpp_memory(destination, spelling_));
  }

  /// One that is written gets a variable, since the operator may give it other memory.
  std::string tensor(const DenseTensor& operand, const std::string& name) {
    std::string wrapped = fmt::format("ingot::libtorch::wrap({})", cpp_memory(operand, spelling_));
    if (!operand.pointer.is_written) return wrapped;
    std::string variable = locals_.claim(name);
    text_.invocation += fmt::format("at::Tensor {} = {};\n", variable, wrapped);
    store(variable, operand);
    return variable;
  }

  std::string number(Expr value) const {
    if (value.dtype() == DType::kInt64 && integer_value(value)) {
      return cpp_expression(Sym(value->integer), spelling_);
    }
    std::string text = cpp_expression(value, spelling_);
    return is_complex(value.dtype()) ? "ingot::libtorch::complex_number(" + text + ")" : text;
  }

  std::string argument(const LibtorchArgument& given) {
    const bool takes_tensors = given.form == Form::kTensor || given.form == Form::kTensors;
    const Overloaded print{[&](std::monostate) -> std::string {
                             return takes_tensors ? "at::Tensor()" : "std::nullopt";
                           },
                           [&](const DenseTensor& operand) { return tensor(operand, given.name); },
                           [&](Expr value) {
                             return takes_tensors
                                        ? "ingot::libtorch::wrap_number(" + number(value) + ")"
                                        : number(value);
                           },
                           [](const std::string& text) { return cpp_string(text); },
                           [](DType dtype) { return scalar_type_code(dtype); },
                           [](Option option) { return option_code(option); }};
    std::vector<std::string> elements;
    for (const auto& element : given.elements) elements.push_back(std::visit(print, element));
    if (!given.is_list()) return elements[0];
    return fmt::format("{}{{{}}}", list_type(given), fmt::join(elements, ", "));
  }

  const Spelling& spelling_;
  NameScope locals_;
  LibtorchStatements text_;
};

}  // namespace

LibtorchStatements print_libtorch_call(const LibtorchCall& call, const Spelling& spelling,
                                       NameScope locals) {
  return CallPrinter(spelling, std::move(locals)).print(call);
}

std::set<std::string> libtorch_headers(const Program& program) {
  std::set<std::string> headers;
  const auto add_headers = [&](const Step& step) {
    const auto* call = std::get_if<LibtorchCall>(&step.action);
    if (!call) return;
    headers.insert("ingot/libtorch.h");
    headers.insert(is_declared(*call) ? header_of(call->op) : "ingot/libtorch/custom_operator.h");
    if (std::ranges::count(call->arguments, Form::kOptionalTensors, &LibtorchArgument::form) > 0) {
      headers.insert("ATen/core/List.h");
    }
  };
  for (const Function& function : program.functions) for_each_step(function.steps, add_headers);
  return headers;
}

}  // namespace ingot::compiler
