// Reads the markers of torch.func.jvp and of torch.autograd.forward_ad, for push_tangents.
#pragma once

#include "compiler/frontend/scope.h"

namespace ingot::compiler {

class DualImporter {
 public:
  explicit DualImporter(Scope& scope) : scope_(scope) {}

  /// False if the node is not one of the markers.
  bool import(const exported::Node& node);

 private:
  Scope& scope_;
  std::int64_t depth_ = 0;
};

}  // namespace ingot::compiler
