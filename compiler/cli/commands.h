// The commands of `ingot`. Each prints to standard output, and throws UserError if it fails.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/analysis/verification.h"
#include "compiler/host/requests.h"

namespace ingot::compiler {

struct RunOptions {
  std::vector<std::filesystem::path> outputs;
  /// A weights file to take the values from, if not empty.
  std::filesystem::path weights;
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
  bool has_js = false;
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

}  // namespace ingot::compiler
