// `ingot compile`.
#include <fmt/format.h>

#include <map>

#include "codegen/generate.h"
#include "codegen/single_file/single_file.h"
#include "compiler/cli/commands/requests.h"
#include "compiler/cli/cuda_flags.h"
#include "compiler/cli/files.h"
#include "compiler/cli/libtorch_flags.h"
#include "compiler/cli/progress.h"
#include "compiler/cli/report.h"
#include "compiler/cli/weights_writer.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

/// Files of one name that replace their predecessors only once all are complete.
class FileSet {
 public:
  explicit FileSet(fs::path stem) : stem_(std::move(stem)) {}

  /// Where to write the file that has this extension.
  const fs::path& add(std::string_view extension) {
    const fs::path destination = fs::path(stem_) += extension;
    if (fs::is_directory(destination)) {
      throw UserError(fmt::format("cannot write {}: it is a folder", destination.string()));
    }
    return files_.try_emplace(destination, destination).first->second.path();
  }

  void keep() {
    const FolderLock lock(fs::absolute(stem_).parent_path());
    const InterruptDelay delay;
    for (auto& [destination, file] : files_) file.keep_as(destination);
  }

 private:
  fs::path stem_;
  std::map<fs::path, TemporaryFile> files_;
};

GeneratedSource source_of(const Plan& plan, const ModelOptions& model,
                          const CompileOptions& options) {
  const ProgressLine progress("writing the source");
  GeneratedSource source = generate_source(
      plan, model.name, {.has_c_api = options.has_c_api, .embeds_weights = options.embeds_weights});
  if (options.is_single_file) {
    make_self_contained(source, model.name, {model.pipeline.kernel_headers, read_file});
  }
  return source;
}

}  // namespace

void compile_command(const ModelOptions& model, const CompileOptions& options) {
  const Compilation compilation = compile(read_model(model), model.pipeline);
  const GeneratedSource source = source_of(compilation.plan, model, options);
  const char* extension = source_extension(model.pipeline.target);

  make_folder(options.folder);
  const fs::path stem = options.folder / model.name;
  FileSet files(stem);
  write_file(files.add(".h"), source.header);
  write_file(files.add(extension), source.source);
  if (options.has_c_api) write_file(files.add("_c.h"), source.c_header);
  write_weights(compilation, files.add(".weights"));
  if (options.writes_flags) {
    const Program& program = compilation.plan.program;
    write_file(files.add(".cxxflags"), response_file(libtorch_compile_flags(program)));
    write_file(files.add(".ldflags"),
               response_file(libtorch_link_flags(program, model.operator_libraries)) +
                   response_file(cuda_link_flags(source.source)));
  }
  files.keep();

  print_warnings(*compilation.model);
  if (options.is_quiet) return;
  fmt::print("{0}wrote {1}.h, {1}{2} and {1}.weights\n", summary_text(compilation), stem.string(),
             extension);
}

}  // namespace ingot::compiler
