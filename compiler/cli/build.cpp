// `ingot build`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "codegen/interface/c_api_printer.h"
#include "compiler/cli/commands.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/host/own_files.h"
#include "compiler/host/requests.h"
#include "compiler/system/configuration.h"
#include "compiler/system/files.h"
#include "compiler/weights/weights_writer.h"

namespace ingot::compiler {

void build_command(const ModelOptions& model, const std::filesystem::path& weights) {
  using nlohmann::json;
  require_replaceable(weights, input_files(model));
  require_own_weights(weights);
  const Compilation compilation = compile_quietly(model);
  FileReplacement file;
  write_weights(compilation.weights(), file.add(weights));
  const bool is_standalone = libtorch_operators(compilation.plan.program).empty();
  const json report = {{"library", build_library(compilation, model.name).string()},
                       {"prefix", c_prefix_for(model.name)},
                       {"libtorch", is_standalone ? json() : json(kLibtorchVersion)},
                       {"warnings", compilation.model->warnings}};
  file.commit();
  fmt::print("{}\n", report.dump(2, ' ', false, json::error_handler_t::replace));
}

}  // namespace ingot::compiler
