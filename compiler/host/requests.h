// Turns the options that commands share into a model and the calls to make on it.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "compiler/frontend/archive.h"
#include "compiler/host/loaded_model.h"
#include "compiler/ir/host_tensor.h"

namespace ingot::compiler {

struct StoredName;

/// What every command that calls the model takes.
struct CallOptions {
  std::vector<std::filesystem::path> inputs;
  /// None, one for all the calls, or one for each.
  std::vector<std::string> methods;
  int threads = 1;
  bool allows_tf32 = false;
};

/// What every command that compiles takes.
struct ModelOptions {
  std::filesystem::path archive;
  std::string name;
  std::vector<std::filesystem::path> operator_libraries;
  StateSharing state_sharing;
  PipelineOptions pipeline;
  /// The real inputs of --calibrate, if any.
  CallOptions calibration;
  /// Of --max-error, which has the choice of precisions added to the pipeline's.
  std::optional<double> max_error;
};

/// Loads the operator libraries and reads the archive.
std::unique_ptr<Model> read_model(const ModelOptions& options,
                                  std::vector<StoredName>* names = nullptr);

/// The archive, and the other files that the options name.
std::vector<std::filesystem::path> input_files(const ModelOptions& options);

/// Reads, compiles and calibrates the archive.
Compilation compile_quietly(const ModelOptions& options);
/// The same, and prints its warnings.
Compilation compile_archive(const ModelOptions& options);

/// Makes the weights come from a weights file of any released format, and not from the archive.
void take_weights_from(const std::filesystem::path& path, Compilation& compilation);

/// For a command that has failed with `error`, a broken invariant. The compiler takes a graph to be
/// one that PyTorch could have recorded; if it is not, this throws a UserError that says why.
void refuse_if_inconsistent(const ModelOptions& model, const std::exception& error);

/// To standard error.
void print_warnings(const Model& model);

struct RequestedCall {
  int method = 0;
  std::vector<HostTensor> inputs;
  std::string label;  ///< Where the inputs came from, for messages.
};

/// A call for each input file. Without files, a call on its sample inputs for each method that is
/// named, or for the default one.
std::vector<RequestedCall> requested_calls(const Model& model, const ModelOptions& options,
                                           const CallOptions& calls);

/// As `requested_calls`, but the default is a call of every method.
std::vector<RequestedCall> calls_to_verify(const Model& model, const ModelOptions& options,
                                           CallOptions calls);

/// A failure's message starts with the call's label.
Evaluation perform(LoadedModel& model, RequestedCall call);

}  // namespace ingot::compiler
