// From a Plan to the text of the generated files.
#pragma once

#include <optional>
#include <string>

#include "codegen/interface/embedded_weights.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

struct GeneratedSource {
  std::string header;    ///< NAME.h
  std::string source;    ///< NAME.cpp, or NAME.cu for CUDA.
  std::string c_header;  ///< NAME_c.h, if it was asked for. `source` then defines what it declares.
  std::string js_module, js_types;  ///< NAME.mjs and NAME.d.mts, likewise.
};

struct SourceOptions {
  bool has_c_api = false;
  /// Needs the C interface.
  bool has_js = false;
  /// Adds Weights::embedded(), which has NAME.weights built in.
  std::optional<EmbeddedWeights> embedded_weights;
  /// Announces each step to <ingot/step_observer.h>.
  bool announces_steps = false;
};

inline const char* source_extension(Target::Language language) {
  return language == Target::Language::kCuda ? ".cu" : ".cpp";
}

/// `name` is a C++ identifier: it names the files and their namespace.
GeneratedSource generate_source(const Plan& plan, const std::string& name,
                                const SourceOptions& options = {});

}  // namespace ingot::compiler
