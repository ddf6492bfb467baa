// `ingot compile`.
#include <fmt/format.h>

#include "codegen/interface/embedded_weights.h"
#include "codegen/packaging/generate.h"
#include "codegen/packaging/single_file/single_file.h"
#include "compiler/analysis/report.h"
#include "compiler/cli/commands.h"
#include "compiler/host/cuda_flags.h"
#include "compiler/host/libtorch_flags.h"
#include "compiler/host/own_files.h"
#include "compiler/host/requests.h"
#include "compiler/ir/error.h"
#include "compiler/system/files.h"
#include "compiler/system/progress.h"
#include "compiler/weights/weights_writer.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

/// The user's own model.h or yolo.weights may well be where a generated file would go.
void require_room(const fs::path& stem, const ModelOptions& model, const CompileOptions& options) {
  const auto file = [&](const char* ending) { return fs::path(stem) += ending; };
  require_own_source(file(".h"));
  require_own_source(file(source_extension(model.pipeline.target.language)));
  if (options.has_c_api) require_own_source(file("_c.h"));
  if (options.has_js) {
    for (const char* ending : {".mjs", ".d.mts"}) require_own_source(file(ending));
  }
  if (!fs::is_directory(file(".weights")))
    require_replaceable(file(".weights"), input_files(model));
  require_own_weights(file(".weights"));
  if (!options.writes_flags) return;
  for (const char* ending : {".cxxflags", ".ldflags"}) require_own_flags(file(ending), file(".h"));
}

GeneratedSource source_of(const Plan& plan, const ModelOptions& model,
                          const CompileOptions& options, std::uint64_t checksum) {
  const ProgressLine progress("writing the source");
  SourceOptions settings{.has_c_api = options.has_c_api, .has_js = options.has_js};
  if (options.embeds_weights) {
    const fs::path name = model.name + ".weights";
    settings.embedded_weights = {
        checksum, options.embeds_by_absolute_path ? fs::absolute(options.folder / name) : name};
  }
  GeneratedSource source = generate_source(plan, model.name, settings);
  if (options.is_single_file) {
    make_self_contained(source, model.name, {model.pipeline.kernel_headers, read_file});
  }
  return source;
}

}  // namespace

void compile_command(const ModelOptions& model, const CompileOptions& options) {
  const fs::path stem = options.folder / model.name;
  require_room(stem, model, options);
  const Compilation compilation = compile_quietly(model);
  if (options.embeds_weights) require_embeddable(compilation.plan);

  make_folder(options.folder);
  FileReplacement files;
  const auto file = [&](const char* ending) { return files.add(fs::path(stem) += ending); };
  const std::uint64_t checksum = write_weights(compilation.weights(), file(".weights"));
  const GeneratedSource source = source_of(compilation.plan, model, options, checksum);
  const char* extension = source_extension(model.pipeline.target.language);
  write_file(file(".h"), source.header);
  write_file(file(extension), source.source);
  if (options.has_c_api) write_file(file("_c.h"), source.c_header);
  if (options.has_js) {
    write_file(file(".mjs"), source.js_module);
    write_file(file(".d.mts"), source.js_types);
  }
  if (options.writes_flags) {
    const Program& program = compilation.plan.program;
    write_file(file(".cxxflags"), response_file(libtorch_compile_flags(program)));
    write_file(file(".ldflags"),
               response_file(libtorch_link_flags(program, model.operator_libraries)) +
                   response_file(cuda_link_flags(source.source)));
  }
  files.commit();

  print_warnings(*compilation.model);
  if (options.is_quiet) return;
  fmt::print("{0}wrote {1}.h, {1}{2} and {1}.weights\n", summary_text(compilation), stem.string(),
             extension);
}

}  // namespace ingot::compiler
