// The commands of `ingot`. Each prints to standard output, and throws UserError if it fails.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "compiler/cli/pipeline.h"
#include "compiler/frontend/archive.h"

namespace ingot::compiler {

/// What every command that compiles takes.
struct ModelOptions {
  std::filesystem::path archive;
  std::string name;
  std::vector<std::filesystem::path> operator_libraries;
  StateSharing state_sharing;
  PipelineOptions pipeline;
};

/// What every command that calls the model takes.
struct CallOptions {
  std::vector<std::filesystem::path> inputs;
  /// None, one for all the calls, or one for each.
  std::vector<std::string> methods;
  int threads = 1;
  bool allows_tf32 = false;
};

struct RunOptions {
  std::vector<std::filesystem::path> outputs;
  /// A weights file to take the values from, if not empty.
  std::filesystem::path weights;
};

struct VerifyOptions {
  /// By default it depends on the precision.
  std::optional<double> tolerance;
  /// How many of the layers that a reduced precision hurts most to name.
  int worst_layers = 10;
};

struct BenchOptions {
  double seconds = 1;
  bool profiles = false;
  bool as_json = false;
};

struct InspectOptions {
  bool as_json = false;
  bool as_html = false;
  bool profiles = false;
};

struct CompileOptions {
  std::filesystem::path folder = ".";
  bool is_single_file = false;
  bool embeds_weights = false;
  bool embeds_by_absolute_path = false;
  bool has_c_api = false;
  bool writes_flags = false;
  bool is_quiet = false;
};

struct RepackOptions {
  std::vector<std::filesystem::path> checkpoints;
  std::vector<std::string> renames;  ///< Each is "OLD=NEW".
  /// Source or weights that the new file must match, if not empty.
  std::filesystem::path shipped;
  /// The file, or a folder for NAME.weights.
  std::filesystem::path output;
  bool is_quiet = false;
};

void compile_command(const ModelOptions& model, const CompileOptions& options);
void repack_command(const ModelOptions& model, const RepackOptions& options);
void run_command(const ModelOptions& model, const CallOptions& calls, const RunOptions& options);
void verify_command(const ModelOptions& model, const CallOptions& calls,
                    const VerifyOptions& options);
void bench_command(const ModelOptions& model, const CallOptions& calls,
                   const BenchOptions& options);
void build_command(const ModelOptions& model, const std::filesystem::path& weights);
void inspect_command(const ModelOptions& model, const CallOptions& calls,
                     const InspectOptions& options);
void ops_command(bool as_markdown);

/// For a command that has failed with `error`, a broken invariant. The compiler takes a graph to be
/// one that PyTorch could have recorded; if it is not, this throws a UserError that says why.
void refuse_if_inconsistent(const ModelOptions& model, const std::exception& error);

}  // namespace ingot::compiler
