// `ingot bench`.
#include <fmt/format.h>
#include <ingot/cpu/isa.h>
#include <ingot/thread_pool.h>

#include "compiler/cli/commands/requests.h"
#include "compiler/cli/signals.h"
#include "compiler/cli/timing.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

Timing time_model(LoadedModel& model, const RequestedCall& call, double seconds) {
  const CrashContext context("the generated code");
  std::vector<HostTensor> inputs = call.inputs;
  std::vector<ingot_tensor> views = model.place(call.method, inputs);
  // The first call allocates, and is the one to report inputs that the model refuses.
  if (!model.try_call(call.method, views)) {
    throw UserError(fmt::format("{}: {}", call.label, model.last_error()));
  }
  const auto repeat = [&](std::int64_t count) {
    std::int64_t done = 0;
    while (done < count && model.try_call(call.method, views)) ++done;
    return done;
  };
  const auto restart = [&] {
    model.reset();
    inputs = call.inputs;
    views = model.place(call.method, inputs);
  };
  return time_calls({repeat, restart}, seconds);
}

}  // namespace

void bench_command(const ModelOptions& model, const CallOptions& calls, double seconds,
                   bool as_json) {
  const Compilation compilation = compile(read_model(model), model.pipeline);
  const RequestedCall call = requested_calls(*compilation.model, model, calls).front();
  const bool is_cuda = model.pipeline.target == Target::kCuda;
  const int threads = is_cuda ? 1 : calls.threads > 0 ? calls.threads : default_thread_count();
  LoadedModel loaded(compilation, model.name, {threads, calls.allows_tf32, /*is_timed=*/true});
  const Timing timing = time_model(loaded, call, seconds);

  constexpr std::string_view kJson =
      R"({{"median_us": {:.4f}, "min_us": {:.4f}, "p90_us": {:.4f}, "calls": {}, )"
      R"("threads": {}, "isa": "{}"}})";
  constexpr std::string_view kText =
      "median {:.2f} us, fastest {:.2f} us, 90th percentile {:.2f} us "
      "(calls: {}, threads: {}, {})";
  fmt::print(fmt::runtime(as_json ? kJson : kText), timing.median, timing.minimum,
             timing.percentile_90, timing.calls, threads, is_cuda ? "cuda" : isa_name(best_isa()));
  fmt::print("\n");
}

}  // namespace ingot::compiler
