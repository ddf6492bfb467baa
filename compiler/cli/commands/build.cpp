// `ingot build`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "codegen/c_api_printer.h"
#include "compiler/cli/commands/requests.h"
#include "compiler/cli/configuration.h"
#include "compiler/cli/files.h"
#include "compiler/cli/libtorch_flags.h"
#include "compiler/cli/own_files.h"
#include "compiler/cli/weights_writer.h"

namespace ingot::compiler {

void build_command(const ModelOptions& model, const std::filesystem::path& weights) {
  using nlohmann::json;
  require_replaceable(weights, input_files(model));
  require_own_weights(weights);
  const Compilation compilation = compile(read_model(model), model.pipeline);
  TemporaryFile file(weights);
  write_weights(compilation, file.path());
  const bool is_standalone = libtorch_operators(compilation.plan.program).empty();
  const json report = {{"library", build_library(compilation, model.name).string()},
                       {"prefix", c_prefix_for(model.name)},
                       {"libtorch", is_standalone ? json() : json(kLibtorchVersion)},
                       {"warnings", compilation.model->warnings}};
  file.keep_as(weights);
  fmt::print("{}\n", report.dump(2, ' ', false, json::error_handler_t::replace));
}

}  // namespace ingot::compiler
