// `ingot inspect`.
#include <fmt/format.h>

#include "compiler/cli/commands/requests.h"
#include "compiler/cli/report.h"

namespace ingot::compiler {

void inspect_command(const ModelOptions& model, bool as_json) {
  const Compilation compilation = compile(read_model(model), model.pipeline);
  if (!as_json) print_warnings(*compilation.model);
  fmt::print("{}", as_json ? inspection_json(compilation) : inspection_text(compilation));
}

}  // namespace ingot::compiler
