// The options that make a model narrower, which every command that compiles takes.
#pragma once

#include <CLI/CLI.hpp>

#include "compiler/host/requests.h"

namespace ingot::compiler {

void add_precision_options(CLI::App& command, ModelOptions& model);

/// Once all options are known: checks them against each other, and carries out --max-error.
void settle_precisions(const CLI::App& command, ModelOptions& model);

}  // namespace ingot::compiler
