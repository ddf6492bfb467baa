// A compiled model, built and loaded into this process, and called through its C interface.
#pragma once

#include <ingot/c_types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compiler/aten/evaluator.h"
#include "compiler/driver/pipeline.h"

namespace ingot::compiler {

/// The shared library, in the build cache, that has the model's C interface.
std::filesystem::path build_library(const Compilation& compilation, const std::string& name,
                                    bool announces_steps = false);

struct RunnerSettings {
  int threads = 1;  ///< Zero means one for each CPU.
  bool allows_tf32 = false;
  /// Outputs stay on the device, so only `try_call` will do.
  bool is_timed = false;
  /// Builds the code that tells `step_observer` of each step.
  bool is_profiled = false;
};

/// One runner: state carries over from call to call.
class LoadedModel {
 public:
  LoadedModel(const Compilation& compilation, const std::string& name, RunnerSettings settings);

  /// `inputs` has an entry for each port that is not kAbsent. Throws UserError with the model's
  /// message if it fails. The model sees each input end at the edge of a page.
  Evaluation call(int method, std::vector<HostTensor> inputs);

  /// Views of the inputs where the model computes: of themselves, or of copies on the device. They
  /// are valid until the next use of this function.
  std::vector<ingot_tensor> place(int method, std::vector<HostTensor>& inputs);
  /// A call that copies no tensor to or from the host, and waits for its work. Says whether it
  /// succeeded.
  bool try_call(int method, const std::vector<ingot_tensor>& inputs);
  const char* last_error() const { return error_.message; }
  void reset();
  using StepObserver = void (*)(int step);
  StepObserver& step_observer() const;

 private:
  /// Finds `function` in the library, without the model's prefix.
  template <typename Pointer>
  Pointer find(const char* function) const;

  ingot_runner* create_runner(ingot_weights* weights, RunnerSettings settings);
  void* copy_to_device(const HostTensor& tensor);

  void* library_;
  Target target_;
  /// Not for AddressSanitizer, which watches both ends of memory from the heap.
  bool fences_inputs_;
  std::string prefix_;
  const ingot_model_info* info_;
  ingot_status (*call_)(ingot_runner*, size_t, const ingot_tensor*, size_t, ingot_tensor*, size_t,
                        ingot_error*);
  /// Null if calls wait by themselves.
  ingot_status (*synchronize_)(ingot_runner*, ingot_error*) = nullptr;
  std::vector<std::unique_ptr<void, int (*)(void*)>> device_copies_;
  std::unique_ptr<ingot_runner, void (*)(ingot_runner*)> runner_;
  std::vector<ingot_tensor> outputs_;
  ingot_error error_ = {};
};

}  // namespace ingot::compiler
