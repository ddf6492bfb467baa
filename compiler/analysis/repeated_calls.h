// Times or profiles one call by making it over and over.
#pragma once

#include <string>

#include "compiler/analysis/profile.h"
#include "compiler/analysis/timing.h"
#include "compiler/host/requests.h"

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
