#include "compiler/host/requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/aten/consistency.h"
#include "compiler/aten/schema.h"
#include "compiler/frontend/archive.h"
#include "compiler/frontend/refuse.h"
#include "compiler/frontend/sample_inputs.h"
#include "compiler/host/calibration.h"
#include "compiler/host/call_files.h"
#include "compiler/ir/error.h"
#include "compiler/system/progress.h"

namespace ingot::compiler {
namespace {

/// Without a name: the only method, or else "forward".
int find_method(const Model& model, const std::string& name) {
  if (name.empty() && model.methods.size() == 1) return 0;
  std::vector<std::string> names;
  for (const Method& method : model.methods) names.push_back(method.name);
  const auto found = std::ranges::find(names, name.empty() ? "forward" : name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  if (name.empty()) throw UserError(fmt::format("choose one of {} with --method", names));
  throw UserError(fmt::format("the archive has no method {:?}; it has {}", name, names));
}

RequestedCall sample_call(const Model& model, const ModelOptions& options, int method) {
  std::string label = "the sample inputs";
  if (model.methods.size() > 1) label += fmt::format(" of {:?}", model.methods[method].name);
  return {method, read_sample_inputs(options.archive, model.methods[method]), label};
}

}  // namespace

std::unique_ptr<Model> read_model(const ModelOptions& options, std::vector<StoredName>* names) {
  for (const auto& library : options.operator_libraries) load_operator_library(library);
  const ProgressLine progress("reading the archive");
  return read_archive(options.archive, options.state_sharing, names);
}

void refuse_if_inconsistent(const ModelOptions& model, const std::exception& error) {
  if (model.archive.empty()) return;
  const std::unique_ptr<Model> as_read = read_model(model);
  const ProgressLine progress("checking the archive's graph");
  if (const std::optional<std::string> cause = find_inconsistency(*as_read)) {
    throw UserError(fmt::format("the graph in {} looks damaged: {}\nthe compiler stopped at: {}",
                                model.archive.string(), *cause, error.what()));
  }
}

std::vector<std::filesystem::path> input_files(const ModelOptions& options) {
  std::vector<std::filesystem::path> files = options.operator_libraries;
  std::ranges::copy(options.pipeline.kernel_headers, std::back_inserter(files));
  std::ranges::copy(options.calibration.inputs, std::back_inserter(files));
  files.push_back(options.archive);
  return files;
}

Compilation compile_quietly(const ModelOptions& options) {
  Compilation compilation = compile(read_model(options), options.pipeline);
  calibrate(compilation, options);
  return compilation;
}

Compilation compile_archive(const ModelOptions& options) {
  Compilation compilation = compile_quietly(options);
  print_warnings(*compilation.model);
  return compilation;
}

void take_weights_from(const std::filesystem::path& path, Compilation& compilation) {
  const ProgressLine progress("reading the weights");
  naming_file(path, [&] {
    if (!is_weights_file(path)) refuse("this is not an Ingot weights file");
    compilation.ready_entries = migrate(*compilation.model, compilation.plan,
                                        compilation.old_weights.emplace(map_file(path)));
  });
}

void print_warnings(const Model& model) {
  for (const std::string& warning : model.warnings) {
    fmt::print(stderr, "ingot: warning: {}\n", warning);
  }
}

std::vector<RequestedCall> requested_calls(const Model& model, const ModelOptions& options,
                                           const CallOptions& calls) {
  std::vector<int> methods;
  for (const std::string& name : calls.methods) methods.push_back(find_method(model, name));
  if (methods.empty()) methods.push_back(find_method(model, ""));

  std::vector<RequestedCall> requested;
  if (calls.inputs.empty()) {
    for (const int method : methods) requested.push_back(sample_call(model, options, method));
  }
  for (const std::filesystem::path& path : calls.inputs) {
    const int method = methods[methods.size() == 1 ? 0 : requested.size()];
    requested.push_back({method, read_inputs(path, model.methods[method].signature), path});
  }
  return requested;
}

std::vector<RequestedCall> calls_to_verify(const Model& model, const ModelOptions& options,
                                           CallOptions calls) {
  if (calls.inputs.empty() && calls.methods.empty()) {
    for (const Method& method : model.methods) calls.methods.push_back(method.name);
  }
  return requested_calls(model, options, calls);
}

Evaluation perform(LoadedModel& model, RequestedCall call) {
  try {
    return model.call(call.method, std::move(call.inputs));
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", call.label, error.what()));
  }
}

}  // namespace ingot::compiler
