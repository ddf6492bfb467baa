// `ingot run`.
#include <set>
#include "compiler/cli/commands.h"
#include "compiler/host/call_files.h"
#include "compiler/host/requests.h"
#include "compiler/ir/error.h"
#include "compiler/system/files.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

void write_results(const fs::path& path, const NamedTensors& tensors) {
  // A link or a device, such as /dev/stdout, must not lose its name to a new file.
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) return write_safetensors(path, tensors);
  FileReplacement file;
  write_safetensors(file.add(path), tensors);
  file.commit();
}

}  // namespace

void run_command(const ModelOptions& model, const CallOptions& calls, const RunOptions& options) {
  const std::vector<fs::path>& outputs = options.outputs;
  std::vector<fs::path> inputs = input_files(model);
  inputs.insert(inputs.end(), calls.inputs.begin(), calls.inputs.end());
  inputs.push_back(options.weights);
  std::set<fs::path> written;
  for (const fs::path& output : outputs) {
    std::error_code error;
    if (fs::exists(output, error) && !fs::is_regular_file(output, error)) continue;
    require_replaceable(output, inputs);
    if (!written.insert(fs::weakly_canonical(fs::absolute(output, error), error)).second)
      throw UserError("cannot write " + output.string() + ": two calls have it as their output");
  }
  Compilation compilation = compile_archive(model);
  if (!options.weights.empty()) take_weights_from(options.weights, compilation);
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
