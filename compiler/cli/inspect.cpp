// `ingot inspect`.
#include <fmt/format.h>

#include "compiler/analysis/repeated_calls.h"
#include "compiler/analysis/report.h"
#include "compiler/cli/commands.h"
#include "compiler/lowering/lower.h"

namespace ingot::compiler {
namespace {

/// Standard output gets nothing but the header, so that it can go straight into a file.
void print_stubs(const ModelOptions& model, const UnsupportedOperators& refusal, bool as_json) {
  const std::string stubs =
      kernel_stubs(*read_model(model), model.pipeline.target, refusal.operators);
  if (!stubs.empty()) fmt::print("{}", as_json ? stubs_json(refusal.operators, stubs) : stubs);
  // Whoever gives --standalone asks to be told by the exit status.
  if (stubs.empty() || model.pipeline.standalone) throw UserError(refusal.what());
  if (!as_json) fmt::print(stderr, "ingot: warning: {}\n", refusal.what());
}

Profiles take_profiles(const Compilation& compilation, const ModelOptions& model,
                       const CallOptions& calls) {
  Profiles profiles;
  for (const RequestedCall& call : requested_calls(*compilation.model, model, calls)) {
    profiles[call.method] = RepeatedCall{compilation, model.name, calls, call}.profile(1);
  }
  return profiles;
}

}  // namespace

void inspect_command(const ModelOptions& model, const CallOptions& calls,
                     const InspectOptions& options) try {
  const Compilation compilation = compile_quietly(model);
  const Profiles profiles =
      options.profiles ? take_profiles(compilation, model, calls) : Profiles();
  if (options.as_json) {
    fmt::print("{}", inspection_json(compilation, profiles));
  } else if (options.as_html) {
    fmt::print("{}", inspection_html(compilation, model.name, profiles));
  } else {
    print_warnings(*compilation.model);
    fmt::print("{}", inspection_text(compilation));
    for (const auto& [method, profile] : profiles) fmt::print("\n{}", profile_text(profile));
  }
} catch (const UnsupportedOperators& refusal) {
  if (options.as_html) throw;
  print_stubs(model, refusal, options.as_json);
}

}  // namespace ingot::compiler
