#include "compiler/analysis/repeated_calls.h"

#include <fmt/format.h>
#include <ingot/thread_pool.h>

#include "compiler/ir/error.h"
#include "compiler/system/progress.h"
#include "compiler/system/signals.h"

namespace ingot::compiler {
namespace {

class Repeater {
 public:
  Repeater(const RepeatedCall& repeated, bool is_profiled)
      : model_(repeated.compilation, repeated.name,
               {.threads = repeated.threads(),
                .allows_tf32 = repeated.options.allows_tf32,
                .is_timed = true,
                .is_profiled = is_profiled}),
        call_(repeated.call),
        inputs_(call_.inputs),
        views_(model_.place(call_.method, inputs_)) {}

  LoadedModel& model() { return model_; }
  bool try_call() { return model_.try_call(call_.method, views_); }

  /// The first call allocates, and is the one to report inputs that the model refuses.
  void call_or_refuse() {
    if (!try_call()) throw UserError(fmt::format("{}: {}", call_.label, model_.last_error()));
  }

  void restart() {
    model_.reset();
    inputs_ = call_.inputs;
    views_ = model_.place(call_.method, inputs_);
  }

 private:
  LoadedModel model_;
  const RequestedCall& call_;
  std::vector<HostTensor> inputs_;
  std::vector<ingot_tensor> views_;
};

}  // namespace

int RepeatedCall::threads() const {
  if (compilation.plan.program.target.is_cuda()) return 1;
  return options.threads > 0 ? options.threads : default_thread_count();
}

Timing RepeatedCall::time(double seconds) const {
  Repeater repeater(*this, false);
  const ProgressLine progress("timing");
  const CrashContext context("the generated code");
  repeater.call_or_refuse();
  const auto repeat = [&](std::int64_t count) {
    std::int64_t done = 0;
    while (done < count && repeater.try_call()) ++done;
    return done;
  };
  return time_calls({repeat, [&] { repeater.restart(); }}, seconds);
}

Profile RepeatedCall::profile(double seconds) const {
  if (compilation.plan.program.target.is_cuda())
    throw UserError("--profile is for the CPU; for CUDA, run `ingot bench` under nsys");
  Repeater repeater(*this, true);
  const ProgressLine progress("profiling");
  const CrashContext context("the generated code");
  repeater.model().step_observer() = [](int /*step*/) {};
  repeater.call_or_refuse();
  const auto call_once = [&] {
    if (repeater.try_call()) return true;
    repeater.restart();
    return false;
  };
  return profile_calls({compilation.plan.program.functions[call.method], call.inputs,
                        repeater.model().step_observer(), call_once, threads()},
                       seconds);
}

}  // namespace ingot::compiler
