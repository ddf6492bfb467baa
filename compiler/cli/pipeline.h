// From an archive to a Plan: every pass of the compiler, in order.
#pragma once

#include <filesystem>
#include <memory>

#include "compiler/ir/model.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

struct PipelineOptions {
  /// Refuse operators that would need libtorch at run time.
  bool standalone = false;
  /// If not empty, it receives the text of the program after each stage.
  std::filesystem::path dump_folder;
};

struct Compilation {
  /// The plan points into it.
  std::unique_ptr<Model> model;
  Plan plan;
};

/// Takes a model as `read_archive` gives it.
Compilation compile(std::unique_ptr<Model> model, const PipelineOptions& options);

}  // namespace ingot::compiler
