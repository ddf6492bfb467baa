// Times or profiles one call by making it over and over.
#pragma once

#include <string>

#include "compiler/cli/commands/requests.h"
#include "compiler/cli/profile.h"
#include "compiler/cli/timing.h"

namespace ingot::compiler {

struct RepeatedCall {
  const Compilation& compilation;
  const std::string& name;
  const CallOptions& options;
  const RequestedCall& call;

  int threads() const;
  Timing time(double seconds) const;
  /// Refuses a model for CUDA.
  Profile profile(double seconds) const;
};

}  // namespace ingot::compiler
