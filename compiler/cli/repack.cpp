// `ingot repack`.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/cli/commands.h"
#include "compiler/frontend/refuse.h"
#include "compiler/host/calibration.h"
#include "compiler/host/own_files.h"
#include "compiler/host/requests.h"
#include "compiler/system/files.h"
#include "compiler/weights/load_checkpoint.h"
#include "compiler/weights/shipped_code.h"
#include "compiler/weights/shipped_file.h"
#include "compiler/weights/weights_writer.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

fs::path destination_of(const ModelOptions& model, const RepackOptions& options) {
  std::error_code error;
  fs::path path = options.output;
  if (!path.has_filename() || fs::is_directory(path, error)) path /= model.name + ".weights";
  std::vector<fs::path> inputs = input_files(model);
  for (const fs::path& checkpoint : options.checkpoints)
    std::ranges::copy(checkpoint_files(checkpoint), std::back_inserter(inputs));
  // Shipped weights may be replaced by the very file that is checked against them.
  if (fs::is_regular_file(options.shipped, error) && !is_weights_file(options.shipped))
    inputs.push_back(options.shipped);
  require_replaceable(path, inputs);
  require_own_weights(path);
  return path;
}

}  // namespace

void repack_command(const ModelOptions& model, const RepackOptions& options) {
  const fs::path destination = destination_of(model, options);
  const bool migrates = std::ranges::any_of(options.checkpoints, is_weights_file);
  if (migrates && (options.checkpoints.size() > 1 || !options.renames.empty()))
    refuse("a weights file of Ingot's goes with no other --weights and no --rename");
  const bool has_checkpoint = !options.checkpoints.empty() && !migrates;
  const Checkpoint checkpoint =
      has_checkpoint ? read_checkpoint(options.checkpoints, options.renames) : Checkpoint();

  // The archive's own values decide what its methods share, as they did for the shipped code.
  std::vector<StoredName> names;
  Compilation compilation =
      compile(read_model(model, has_checkpoint ? &names : nullptr), model.pipeline);
  if (!options.shipped.empty()) check_against(compilation.plan, options.shipped);
  std::vector<std::string> kept;
  if (has_checkpoint)
    kept = load_checkpoint(*compilation.model, compilation.plan, names, checkpoint);
  if (migrates) {
    take_weights_from(options.checkpoints[0], compilation);
  } else {
    calibrate(compilation, model);
  }

  if (destination.has_parent_path()) make_folder(destination.parent_path());
  FileReplacement file;
  write_weights(compilation.weights(), file.add(destination));
  file.flush_to_disk();
  file.commit();

  print_warnings(*compilation.model);
  if (options.is_quiet) return;
  if (!kept.empty())
    fmt::print("kept the archive's {}: no state_dict has them\n", list_names(kept));
  fmt::print("wrote {}\n", destination.string());
}

}  // namespace ingot::compiler
