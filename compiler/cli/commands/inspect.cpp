// `ingot inspect`.
#include <fmt/format.h>

#include "compiler/cli/commands/requests.h"
#include "compiler/cli/report.h"
#include "compiler/ops/lower.h"

namespace ingot::compiler {
namespace {

/// Standard output gets nothing but the header, so that it can go straight into a file.
void print_stubs(const ModelOptions& model, const UnsupportedOperators& refusal, bool as_json) {
  const std::string stubs = kernel_stubs(*read_model(model), refusal.operators);
  if (!stubs.empty()) fmt::print("{}", as_json ? stubs_json(refusal.operators, stubs) : stubs);
  // Whoever gives --standalone asks to be told by the exit status.
  if (stubs.empty() || model.pipeline.standalone) throw UserError(refusal.what());
  if (!as_json) fmt::print(stderr, "ingot: warning: {}\n", refusal.what());
}

}  // namespace

void inspect_command(const ModelOptions& model, bool as_json) {
  try {
    const Compilation compilation = compile(read_model(model), model.pipeline);
    if (!as_json) print_warnings(*compilation.model);
    fmt::print("{}", as_json ? inspection_json(compilation) : inspection_text(compilation));
  } catch (const UnsupportedOperators& refusal) {
    print_stubs(model, refusal, as_json);
  }
}

}  // namespace ingot::compiler
