// `ingot bench`.
#include <fmt/format.h>
#include <ingot/cpu/isa.h>

#include "compiler/analysis/repeated_calls.h"
#include "compiler/cli/commands.h"

namespace ingot::compiler {

void bench_command(const ModelOptions& model, const CallOptions& calls,
                   const BenchOptions& options) {
  const Compilation compilation = compile_archive(model);
  const RequestedCall call = requested_calls(*compilation.model, model, calls).front();
  const RepeatedCall repeated{compilation, model.name, calls, call};
  std::string details;
  if (options.profiles) {
    const Profile profile = repeated.profile(options.seconds);
    details = options.as_json ? R"(, "profile": )" + profile_json(profile) : profile_text(profile);
  }
  const Timing timing = repeated.time(options.seconds);

  const bool is_cuda = model.pipeline.target.is_cuda();
  constexpr std::string_view kJson =
      R"({{"median_us": {1:.4f}, "min_us": {2:.4f}, "p90_us": {3:.4f}, "calls": {4}, )"
      R"("threads": {5}, "isa": "{6}"{0}}})";
  constexpr std::string_view kText =
      "{}median {:.2f} us, fastest {:.2f} us, 90th percentile {:.2f} us "
      "(calls: {}, threads: {}, {})";
  fmt::print(fmt::runtime(options.as_json ? kJson : kText), details, timing.median, timing.minimum,
             timing.percentile_90, timing.calls, repeated.threads(),
             is_cuda ? "cuda" : isa_name(best_isa()));
  fmt::print("\n");
}

}  // namespace ingot::compiler
