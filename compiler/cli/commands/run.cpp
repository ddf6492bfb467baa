// `ingot run`.
#include "compiler/cli/call_files.h"
#include "compiler/cli/commands/requests.h"

namespace ingot::compiler {

void run_command(const ModelOptions& model, const CallOptions& calls,
                 const std::vector<std::filesystem::path>& outputs) {
  const Compilation compilation = compile(read_model(model), model.pipeline);
  // A wrong file is reported before the build, which is the slow part.
  std::vector<RequestedCall> requested = requested_calls(*compilation.model, model, calls);
  LoadedModel loaded(compilation, model.name, {calls.threads, calls.allows_tf32});
  for (std::size_t number = 0; number < requested.size(); ++number) {
    const Signature& signature =
        compilation.plan.program.functions[requested[number].method].signature;
    write_safetensors(outputs[number],
                      results_by_key(perform(loaded, std::move(requested[number])), signature));
  }
}

}  // namespace ingot::compiler
