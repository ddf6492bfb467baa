// Has a kernel test a condition on data, so that the host need not wait to read it.
#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {

void check_on_device(Program& program) {
  rewrite_steps(program, [&](Step step, Steps& steps) {
    const auto* require = std::get_if<Require>(&step.action);
    if (require && !require->is_relied_on) {
      Buffer* verdict = &program.buffers.emplace_back(Buffer{"verdict", DType::kBool, {}});
      const Expr value =
          checked(require->condition, boolean(true), boolean(false), require->message);
      step.action = Loop{{}, {{verdict, 0, value}}};
    }
    steps.push_back(std::move(step));
  });
}

}  // namespace ingot::compiler
