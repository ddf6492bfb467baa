// From an archive to a Plan: every pass of the compiler, in order.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/model.h"
#include "compiler/ir/plan.h"
#include "compiler/passes/graph/precision_passes.h"
#include "compiler/targets/cpu/passes.h"
#include "compiler/targets/cpu/target.h"
#include "compiler/weights/migration.h"
#include "compiler/weights/weights_writer.h"

namespace ingot::compiler {

struct PipelineOptions {
  /// Refuse operators that would need libtorch at run time.
  bool standalone = false;
  Target target = cpu_target();
  bool allows_winograd = true;
  /// Whether scales and batch norms may be multiplied into the weights of layers.
  bool allows_folding = true;
  bool guards_arena = false;
  Precision precision = Precision::kArchive;
  /// Modules that get another precision: each is "PATTERN" for float32, or "PATTERN=PRECISION".
  std::vector<std::string> kept_modules;
  /// Of the state that holds attention's keys and values.
  Precision cache_precision = Precision::kArchive;
  /// Whether `calibrate` will follow, so that convolutions may have fixed scales.
  bool is_calibrated = false;
  /// If set, each method has one more input, which says which layers take their precision in that
  /// call. The others have this one.
  std::optional<Precision> switched_precision;
  /// C++ headers whose marked functions implement operators.
  std::vector<std::filesystem::path> kernel_headers;
  /// More arguments for the parser of those headers, such as -I and -D.
  std::vector<std::string> kernel_flags;
  /// If not empty, it receives the text of the program after each stage.
  std::filesystem::path dump_folder;
};

/// What a C++ compiler needs of the user's kernels. Paths may be relative.
struct KernelSources {
  std::vector<std::filesystem::path> headers;
  std::vector<std::string> flags;  ///< With these, it finds each header by its file name.
};

struct Compilation {
  /// The plan points into it.
  std::unique_ptr<Model> model;
  Plan plan;
  KernelSources kernels;
  PrecisionSwitches switches;
  std::vector<FixedScales> fixed_scales;
  /// What calibration has encoded, and `ready_entries` points into.
  std::deque<std::vector<std::byte>> calibrated_entries;
  /// After a migration: the old file, and what the new one takes from it as it is.
  std::optional<ShippedFile> old_weights;
  ReadyEntries ready_entries;

  WeightsToWrite weights() const { return {*model, plan, ready_entries}; }
};

/// As --target names them.
std::map<std::string, Target> targets_by_name();

/// Takes a model as `read_archive` gives it.
Compilation compile(std::unique_ptr<Model> model, const PipelineOptions& options);

/// A header for --kernels that would implement `operators`; empty if no kernel could. Takes a model
/// as `compile` does.
std::string kernel_stubs(Model& model, const Target& target,
                         const std::set<std::string>& operators);

}  // namespace ingot::compiler
