#include "codegen/cpu/steps.h"

#include "codegen/cpu/kernel_printer.h"
#include "codegen/kernels/rebase.h"

namespace ingot::compiler {
namespace {

class CpuStepPrinter : public StepPrinter {
 public:
  using StepPrinter::StepPrinter;

 private:
  void call_kernel(const Step& step, Scope& scope) override {
    const auto [rebased, starts] = rebase(step);
    const KernelFunction kernel = print_kernel(rebased, method().symbols.wide());
    call_with_context("call.kernels->" + method().kernels.add(step, kernel), kernel, starts, step,
                      scope);
  }

  std::string copy_function() const override { return "ingot::copy_bytes"; }
};

}  // namespace

StepFunctions print_cpu_steps(const StepsToPrint& method) { return CpuStepPrinter(method).print(); }

}  // namespace ingot::compiler
