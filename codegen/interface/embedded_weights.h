// The code that builds a model's weights file into its object file.
#pragma once

#include <cstdint>
#include <string>

#include "codegen/interface/interface.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

struct EmbeddedWeights {
  /// The file's. The code refuses any other that a build may have found.
  std::uint64_t checksum = 0;
  /// By which an assembler finds the file.
  std::string path;
};

/// Weights::embedded(), for the header.
std::string declare_embedded_weights(const Plan& plan);

/// Its definition, for the end of the source for any target.
std::string print_embedded_weights(const Plan& plan, const Interface& interface,
                                   const EmbeddedWeights& file);

/// Throws UserError if the weights are more than a program can hold.
void require_embeddable(const Plan& plan);

}  // namespace ingot::compiler
