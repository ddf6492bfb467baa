#include "codegen/steps/user_kernel_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/interface/interface.h"
#include "codegen/kernels/kernel_table.h"
#include "codegen/text/templates.h"
#include "compiler/ir/error.h"
#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

using Context = UserKernelCall::Context;

class KernelCallPrinter {
 public:
  KernelCallPrinter(const Step& step, const Spelling& spelling, NameScope& locals,
                    const std::function<std::string(const Buffer*)>& allocation)
      : step_(step),
        call_(std::get<UserKernelCall>(step.action)),
        origin_(cpp_string(describe(step.origin))),
        spelling_(spelling),
        locals_(locals),
        allocation_(allocation) {}

  UserKernelStatements print() && {
    const std::string invocation = print_invocation();
    const std::string error = call_.returns_error ? locals_.claim("error") : "";
    std::string checks;
    // A failure to allocate is reported as that, whatever the kernel has made of it.
    if (!call_.sizes.empty()) checks += return_if("call.failure()", "false");
    if (call_.returns_error) checks += fail_if(error, error + ".message()");
    if (call_.context == Context::kThreads) {
      checks += fail_if("call.context.fault()", "call.context.fault()");
    }
    checks += final_sizes_;
    if (!call_.returns_error) return {declarations_ + invocation + checks, !checks.empty()};
    // Without a block of its own, each error's message would take room on the stack.
    return {
        fmt::format("{{\n{}}}\n", indented(fmt::format("{}const ingot::Error {} = {}{}",
                                                       declarations_, error, invocation, checks))),
        true};
  }

 private:
  std::string print_invocation() {
    std::vector<std::string> arguments;
    if (call_.context == Context::kThreads) arguments.emplace_back("call.context");
    if (call_.context == Context::kStream) arguments.emplace_back("call.stream()");
    for (const UserArgument& given : call_.arguments) {
      arguments.push_back(fmt::format("/*{}=*/{}", given.name, argument(given, given.name)));
    }
    return fmt::format("{}({});\n", call_.function, fmt::join(arguments, ", "));
  }

  std::string fail_if(const std::string& condition, const std::string& cause) const {
    return return_if(condition, fmt::format("call.fail({}, {})", cause, origin_));
  }

  /// Each has the very type of its parameter, so that C++ picks the overload that was checked.
  std::string argument(const UserArgument& given, const std::string& name) {
    const Overloaded print{
        [&](std::monostate) -> std::string {
          if (given.type == "std::nullopt_t") return "std::nullopt";
          std::vector<std::string> items;
          for (const UserArgument& item : given.items) items.push_back(argument(item, name));
          return fmt::format("{}{{{}}}", given.type, fmt::join(items, ", "));
        },
        [&](const DenseTensor& tensor) {
          return is_allocated_by_kernel(tensor.pointer.buffer, step_)
                     ? fmt::format("{}({})", given.type, declare_result(tensor, name))
                     : fmt::format("{}{{{}}}", given.type, cpp_memory(tensor, spelling_));
        },
        [&](Expr number) {
          const bool is_plain =
              given.type.empty() && number.dtype() == DType::kInt64 && integer_value(number);
          return is_plain ? cpp_expression(Sym(number->integer), spelling_)
                          : cpp_expression(number, spelling_);
        },
        [&](const std::string& text) {
          if (given.type != "std::string_view") return cpp_string(text);
          return fmt::format("std::string_view({}, {})", cpp_string(text), text.size());
        }};
    return std::visit(print, given.value);
  }

  /// Returns the name of the variable that an ingot::DynamicOutput refers to.
  std::string declare_result(const DenseTensor& result, const std::string& parameter) {
    const Buffer* buffer = result.pointer.buffer;
    const std::string name = locals_.claim(parameter), shape = locals_.claim("shape");
    const std::string allocator = locals_.claim("allocate_" + parameter);
    std::string body = take_sizes(result, shape);
    body += return_if("!" + allocation_(buffer), "call.failure()");
    body += fmt::format("return {};\n", spelling_.buffer(buffer));
    declarations_ += fmt::format(
        "const auto {0} = [&](ingot::Extents<{2}> {3}) -> ingot::Result<{1}*> {{\n{4}}};\n"
        "ingot::PendingResult<{1}, {2}> {5}{{{0}}};\n",
        allocator, cpp_type(buffer->dtype), result.shape.size(), shape, indented(body), name);
    const std::string cause = fmt::format("the kernel did not allocate '{}'", parameter);
    final_sizes_ += fail_if("!" + name + ".view", cpp_string(cause));
    final_sizes_ += take_sizes(result, name + ".view->shape");
    return name;
  }

  std::string take_sizes(const DenseTensor& result, const std::string& shape) const {
    std::string text;
    for (std::size_t dim = 0; dim < result.shape.size(); ++dim) {
      text +=
          fmt::format("{} = {}[{}];\n", cpp_expression(result.shape[dim], spelling_), shape, dim);
    }
    return text;
  }

  const Step& step_;
  const UserKernelCall& call_;
  std::string origin_;
  const Spelling& spelling_;
  NameScope& locals_;
  const std::function<std::string(const Buffer*)>& allocation_;
  std::string declarations_, final_sizes_;
};

[[noreturn]] void refuse_name(std::string_view taken_by) {
  throw UserError(
      fmt::format("{} has the model's name; rename it, or the model with --name", taken_by));
}

}  // namespace

UserKernelStatements print_user_kernel_call(
    const Step& step, const Spelling& spelling, NameScope& locals,
    const std::function<std::string(const Buffer*)>& allocation) {
  return KernelCallPrinter(step, spelling, locals, allocation).print();
}

bool is_allocated_by_kernel(const Buffer* buffer, const Step& step) {
  const auto* call = std::get_if<UserKernelCall>(&step.action);
  if (call == nullptr) return false;
  for (const Symbol size : buffer->elements().symbols()) {
    if (contains(call->sizes, size)) return true;
  }
  return false;
}

std::string print_user_kernel_includes(const Program& program, const Interface& interface) {
  const auto check_name = [&](const Step& step) {
    const auto* call = std::get_if<UserKernelCall>(&step.action);
    if (call && call->function.substr(0, call->function.find('<')) == "::" + interface.name_space) {
      refuse_name("the kernel " + interface.name_space);
    }
  };
  for (const Function& function : program.functions) for_each_step(function.steps, check_name);
  std::string text;
  for (const std::string& header : program.kernel_headers) {
    if (header == interface.file_stem + ".h") refuse_name("the header " + header);
    text += fmt::format("\n#include \"{}\"\n", header);
  }
  return text;
}

}  // namespace ingot::compiler
