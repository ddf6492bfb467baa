// From a Plan to the text of the generated files.
#pragma once

#include <string>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

struct GeneratedSource {
  std::string header;  ///< NAME.h
  std::string source;  ///< NAME.cpp
  /// A source file that includes NAME.h and puts its typed interface behind <ingot/harness.h>, for
  /// the commands that run a model.
  std::string harness;
};

/// `name` is a C++ identifier: it names the files and their namespace.
GeneratedSource generate_source(const Plan& plan, const std::string& name);

}  // namespace ingot::compiler
