// A compiled model, built and loaded into this process, and called through its C interface.
#pragma once

#include <ingot/c_types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compiler/aten/evaluator.h"
#include "compiler/cli/pipeline.h"

namespace ingot::compiler {

/// The shared library, in the build cache, that has the model's C interface.
std::filesystem::path build_library(const Compilation& compilation, const std::string& name);

/// One runner: state carries over from call to call.
class LoadedModel {
 public:
  /// Zero threads means one for each CPU.
  LoadedModel(const Compilation& compilation, const std::string& name, int threads);

  /// `inputs` has an entry for each port that is not kAbsent. Throws UserError with the model's
  /// message if it fails.
  Evaluation call(int method, std::vector<HostTensor> inputs);

  /// A call that copies nothing. Says whether it succeeded.
  bool try_call(int method, const std::vector<ingot_tensor>& inputs);
  void reset();

 private:
  /// Finds `function` in the library, without the model's prefix.
  template <typename Pointer>
  Pointer find(const char* function) const;

  void* library_;
  std::string prefix_;
  const ingot_model_info* info_;
  ingot_status (*call_)(ingot_runner*, size_t, const ingot_tensor*, size_t, ingot_tensor*, size_t,
                        ingot_error*);
  std::unique_ptr<ingot_runner, void (*)(ingot_runner*)> runner_;
  std::vector<ingot_tensor> outputs_;
  ingot_error error_ = {};
};

/// They point into `inputs`.
std::vector<ingot_tensor> views_of(std::vector<HostTensor>& inputs);

}  // namespace ingot::compiler
