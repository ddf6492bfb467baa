// `ingot run`.
#include "compiler/cli/call_files.h"
#include "compiler/cli/commands/requests.h"
#include "compiler/cli/files.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

void write_results(const fs::path& path, const NamedTensors& tensors) {
  // A link or a device, such as /dev/stdout, must not lose its name to a new file.
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) return write_safetensors(path, tensors);
  TemporaryFile file(path);
  write_safetensors(file.path(), tensors);
  file.keep_as(path);
}

}  // namespace

void run_command(const ModelOptions& model, const CallOptions& calls,
                 const std::vector<std::filesystem::path>& outputs) {
  for (const fs::path& output : outputs) {
    std::error_code error;
    if (fs::is_regular_file(output, error)) require_replaceable(output, input_files(model));
  }
  const Compilation compilation = compile_archive(model);
  // A wrong file is reported before the build, which is the slow part.
  std::vector<RequestedCall> requested = requested_calls(*compilation.model, model, calls);
  LoadedModel loaded(compilation, model.name, {calls.threads, calls.allows_tf32});
  for (std::size_t number = 0; number < requested.size(); ++number) {
    const Signature& signature =
        compilation.plan.program.functions[requested[number].method].signature;
    write_results(outputs[number],
                  results_by_key(perform(loaded, std::move(requested[number])), signature));
  }
}

}  // namespace ingot::compiler
