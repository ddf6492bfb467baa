// `ingot bench`.
#include <fmt/format.h>
#include <ingot/cpu/isa.h>
#include <ingot/thread_pool.h>

#include "compiler/cli/commands/requests.h"
#include "compiler/cli/profile.h"
#include "compiler/cli/signals.h"
#include "compiler/cli/timing.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// Makes one call over and over.
class Repeater {
 public:
  Repeater(const Compilation& compilation, const std::string& name, RunnerSettings settings,
           const RequestedCall& call)
      : model_(compilation, name, settings),
        call_(call),
        inputs_(call.inputs),
        views_(model_.place(call.method, inputs_)) {}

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

Timing time_model(Repeater repeater, double seconds) {
  const CrashContext context("the generated code");
  repeater.call_or_refuse();
  const auto repeat = [&](std::int64_t count) {
    std::int64_t done = 0;
    while (done < count && repeater.try_call()) ++done;
    return done;
  };
  return time_calls({repeat, [&] { repeater.restart(); }}, seconds);
}

Profile profile_model(Repeater repeater, const Function& function, const RequestedCall& call,
                      int threads, double seconds) {
  const CrashContext context("the generated code");
  const auto call_once = [&] {
    if (repeater.try_call()) return true;
    repeater.restart();
    return false;
  };
  return profile_calls(
      {function, call.inputs, repeater.model().step_observer(), call_once, threads}, seconds);
}

}  // namespace

void bench_command(const ModelOptions& model, const CallOptions& calls,
                   const BenchOptions& options) {
  const bool is_cuda = model.pipeline.target == Target::kCuda;
  if (is_cuda && options.profiles)
    throw UserError("--profile is for the CPU; for CUDA, run this command under nsys");
  const Compilation compilation = compile(read_model(model), model.pipeline);
  const RequestedCall call = requested_calls(*compilation.model, model, calls).front();
  const int threads = is_cuda ? 1 : calls.threads > 0 ? calls.threads : default_thread_count();
  RunnerSettings settings = {
      .threads = threads, .allows_tf32 = calls.allows_tf32, .is_timed = true};
  const Timing timing = time_model({compilation, model.name, settings, call}, options.seconds);

  std::string details;
  if (options.profiles) {
    settings.is_profiled = true;
    const Function& function = compilation.plan.program.functions[call.method];
    const Profile profile = profile_model({compilation, model.name, settings, call}, function, call,
                                          threads, options.seconds);
    details = options.as_json ? R"(, "profile": )" + profile_json(profile) : profile_text(profile);
  }
  constexpr std::string_view kJson =
      R"({{"median_us": {1:.4f}, "min_us": {2:.4f}, "p90_us": {3:.4f}, "calls": {4}, )"
      R"("threads": {5}, "isa": "{6}"{0}}})";
  constexpr std::string_view kText =
      "{}median {:.2f} us, fastest {:.2f} us, 90th percentile {:.2f} us "
      "(calls: {}, threads: {}, {})";
  fmt::print(fmt::runtime(options.as_json ? kJson : kText), details, timing.median, timing.minimum,
             timing.percentile_90, timing.calls, threads, is_cuda ? "cuda" : isa_name(best_isa()));
  fmt::print("\n");
}

}  // namespace ingot::compiler
