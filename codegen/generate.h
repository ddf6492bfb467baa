// From a Plan to the text of the generated files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

struct GeneratedSource {
  std::string header;    ///< NAME.h
  std::string source;    ///< NAME.cpp, or NAME.cu for CUDA.
  std::string c_header;  ///< NAME_c.h, if it was asked for. `source` then defines what it declares.
};

struct EmbeddedWeights {
  /// The file's. The code refuses any other that a build may have found.
  std::uint64_t checksum = 0;
  /// By which an assembler finds the file.
  std::string path;
};

struct SourceOptions {
  bool has_c_api = false;
  /// Adds Weights::embedded(), which has NAME.weights built in.
  std::optional<EmbeddedWeights> embedded_weights;
  /// Announces each step to <ingot/step_observer.h>.
  bool announces_steps = false;
};

inline const char* source_extension(Target target) {
  return target == Target::kCuda ? ".cu" : ".cpp";
}

/// `name` is a C++ identifier: it names the files and their namespace.
GeneratedSource generate_source(const Plan& plan, const std::string& name,
                                const SourceOptions& options = {});

}  // namespace ingot::compiler
