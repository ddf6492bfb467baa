#include "codegen/cuda/steps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/cuda/call_printer.h"
#include "codegen/cuda/kernel_printer.h"
#include "codegen/kernels/fault_origin.h"
#include "codegen/kernels/rebase.h"
#include "compiler/ir/loop_queries.h"
#include "compiler/ir/product_shape.h"

namespace ingot::compiler {
namespace {

class CudaStepPrinter : public StepPrinter {
 public:
  using StepPrinter::StepPrinter;

 private:
  void perform(const Step& step, Scope& scope) override {
    if (runs_on_host(step)) {
      perform_on_host(step, scope);
    } else {
      // A user's kernel would otherwise launch its work after a failure too.
      if (std::holds_alternative<UserKernelCall>(step.action)) stop_if_failed(scope);
      StepPrinter::perform(step, scope);
    }
  }

  /// Copies the step's buffers to the host, performs it there, and copies back what it wrote.
  void perform_on_host(const Step& step, Scope& scope) {
    const Accesses accesses = accesses_of(step);
    std::vector<Buffer*> buffers = accesses.reads;
    std::erase_if(buffers, [&](const Buffer* buffer) { return accesses.is_written(buffer); });
    buffers.insert(buffers.end(), accesses.writes.begin(), accesses.writes.end());
    for (const Buffer* buffer : buffers) pointer_to(buffer, scope);

    host_ = scope.names->claim("host");
    scope.text += "{\n";
    print_nested(scope, [&](Scope& inner) {
      inner.text = fmt::format("ingot::cuda::HostStep {}(call);\n", host_);
      for (const Buffer* buffer : buffers) declare_copy(buffer, step, accesses, inner);
      const auto* user = std::get_if<UserKernelCall>(&step.action);
      if (user && user->context == UserKernelCall::Context::kThreads)
        inner.text += host_ + ".provide_scratch();\n";
      stop_if_failed(inner);
      StepPrinter::perform(step, inner);
      inner.text += host_ + ".write_back();\n";
    });
    scope.text += "}\n";
    awaited_copies_.clear();
    method().kernels.add_header("ingot/cuda/host_step.h");
    result().waits = true;
  }

  void declare_copy(const Buffer* buffer, const Step& step, const Accesses& accesses,
                    Scope& scope) {
    const std::string device = pointer_to(buffer, scope);
    const bool is_on_heap = method().addresses.heap_placement(buffer) != nullptr;
    const std::string name = scope.names->claim("host_" + (is_on_heap ? buffer->name : device));
    scope.pointers[buffer] = name;
    if (is_on_heap && !accesses.is_read(buffer) && !sizes_bound_by(step).empty()) {
      awaited_copies_[buffer] = name;
      scope.text += fmt::format("{}* {} = nullptr;\n", cpp_type(buffer->dtype), name);
    } else {
      scope.text += fmt::format("auto* {} = {}.{}({}, {});\n", name, host_,
                                accesses.is_written(buffer) ? "update" : "read", device,
                                method().symbols.spell(buffer->elements()));
    }
  }

  std::string allocation_of(const Buffer* buffer, const Step& step) override {
    std::string allocation = StepPrinter::allocation_of(buffer, step);
    if (!awaited_copies_.contains(buffer)) return allocation;
    return fmt::format("({} && {}.update({}, {}, {}))", allocation, host_,
                       awaited_copies_.at(buffer), method().addresses.address_of(buffer),
                       method().symbols.spell(buffer->elements()));
  }

  void call_kernel(const Step& step, Scope& scope) override {
    const auto* call = std::get_if<Call>(&step.action);
    if (!call) return launch(step, scope);
    const KernelFunction kernel =
        call->epilogue ? tiled_call(step, *call) : print_device_call(step);
    const std::vector<std::string> arguments = arguments_of(kernel, {}, scope);
    scope.text += fmt::format("{}(call, {});\n", name_of(step, kernel), fmt::join(arguments, ", "));
    result().waits |= waits_for_device(call->kernel);
  }

  KernelFunction tiled_call(const Step& step, const Call& call) {
    const ProductTiling tiling = choose_tiling(call.kernel);
    const Schedule epilogue =
        schedule_epilogue(*call.epilogue, product_shape(call.kernel).value().n);
    const KernelFunction kernel = print_tiled_kernel(epilogue, tiling);
    return print_tiled_call(step, tiling, kernel, name_of(step, kernel));
  }

  /// Qualified, since a tensor may well have the name of the kernel that makes it.
  std::string name_of(const Step& step, const KernelFunction& kernel) {
    return "kernels::" + method().kernels.add(step, kernel);
  }

  void launch(const Step& step, Scope& scope) {
    const auto [rebased, starts] = rebase(step);
    const Schedule schedule = schedule_loop(std::get<Loop>(rebased.action), starts);
    const KernelFunction kernel = print_device_kernel(schedule);
    std::vector<std::string> arguments = arguments_of(kernel, starts, scope);
    if (kernel.can_fault)
      arguments.insert(arguments.begin(),
                       "call.kernel_context(" + cpp_string(fault_origin(step)) + ")");
    scope.text += fmt::format("call.launch({}, {{{}, {}}}, {});\n", name_of(step, kernel),
                              method().symbols.spell(schedule.blocks()), schedule.block_size,
                              fmt::join(arguments, ", "));
  }

  std::string spell(Expr value, Scope& scope) override {
    if (!value->reads_memory) return StepPrinter::spell(value, scope);
    const Spelling spelling = {
        .symbol = [&](Symbol symbol) { return method().symbols.spell(symbol); },
        .buffer =
            [&](const Buffer* buffer) {
              return "call.on_host(" + pointer_to(buffer, scope) + ")";
            }};
    const std::string text = cpp_expression(value, spelling);
    const std::string name =
        scope.names->claim(value.dtype() == DType::kBool ? "condition" : "value");
    scope.text += fmt::format("const {} {} = {};\n", cpp_type(value.dtype()), name, text);
    stop_if_failed(scope);
    result().waits = true;
    return name;
  }

  std::string copy_function() const override { return "call.copy"; }

  static void stop_if_failed(Scope& scope) { fail_if("call.has_failed()", "false", scope); }

  /// The HostStep that is being printed, and its copies of results that have no memory yet.
  std::string host_;
  std::map<const Buffer*, std::string> awaited_copies_;
};

}  // namespace

StepFunctions print_cuda_steps(const StepsToPrint& method) {
  return CudaStepPrinter(method).print();
}

}  // namespace ingot::compiler
