// What the C interface of a model for CUDA adds to <ingot/c_api.h>.
#ifndef INGOT_CUDA_C_API_H
#define INGOT_CUDA_C_API_H

#include <ingot/c_api.h>
#include <ingot/cuda/runner.h>

namespace ingot::INGOT_ABI::cuda {

/// Code that was written for the CPU can read the outputs. The threads mean nothing here.
inline Result<RunnerOptions> runner_options(const ingot_runner_options* options) {
  RunnerOptions settings;
  settings.host_outputs = true;
  if (options != nullptr) settings.seed = options->seed;
  return settings;
}

inline Result<RunnerOptions> runner_options(const ingot_cuda_options* options) {
  RunnerOptions settings;
  if (options == nullptr) return settings;
  settings.stream = options->stream;
  settings.host_outputs = options->host_outputs != 0;
  settings.allow_tf32 = options->allow_tf32 != 0;
  settings.seed = options->seed;
  return settings;
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
