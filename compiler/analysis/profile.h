// Where the time of a call goes, step by step, and how near each step is to the machine's limits.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/host_tensor.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// The figures are for one call, over all the times that the step runs in it.
struct StepProfile {
  int number = 0;  ///< As `for_each_step` visits the steps.
  const Step* step = nullptr;
  std::int64_t runs = 0;
  double median_us = 0, min_us = 0;
  double flops = 0, bytes = 0;
};

struct Profile {
  std::vector<StepProfile> steps;
  double peak_flops = 0, memory_bandwidth = 0;  ///< In a second.

  /// The least time that arithmetic and memory each allow.
  double arithmetic_us(const StepProfile& step) const { return step.flops / peak_flops * 1e6; }
  double memory_us(const StepProfile& step) const { return step.bytes / memory_bandwidth * 1e6; }
};

struct ProfileSubject {
  const Function& function;
  /// One for each of its ports that is not kAbsent.
  const std::vector<HostTensor>& inputs;
  /// The variable of <ingot/step_observer.h> in the library that `call` runs.
  void (*&observer)(int);
  /// Makes one call and says whether it succeeded. After a failure, the next one does.
  std::function<bool()> call;
  int threads = 1;
};

/// Repeats the call for `seconds`, and at least three times.
Profile profile_calls(const ProfileSubject& subject, double seconds);

std::string profile_text(const Profile& profile);
/// An object.
std::string profile_json(const Profile& profile);

}  // namespace ingot::compiler
