// The figures of a plan that the forms of a report share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// Of one method, at the sizes that it was exported with.
struct MethodFigures {
  std::int64_t arena_bytes = 0, peak_live_bytes = 0, output_bytes = 0;
  std::int64_t input_bytes = 0, scratch_bytes_per_thread = 0;
  /// Counts both sides of a branch, and one turn of a loop.
  std::int64_t flops = 0;
  int steps = 0;
  /// Why a call may allocate even at shapes that it has seen; empty if it never does.
  std::string_view growth;
};

MethodFigures figures_of(const Plan& plan, std::size_t method);

/// What a board needs beside the code and its stack.
struct Footprint {
  std::int64_t flash_bytes = 0;  ///< The weights file.
  std::int64_t ram_bytes = 0;    ///< The state, and the largest call on one thread with its inputs.
};

Footprint footprint_of(const Plan& plan);

/// A Placement at the sizes of export.
struct ArenaBuffer {
  const Buffer* buffer = nullptr;
  std::int64_t offset = 0, bytes = 0;
  int first_step = 0, last_step = 0;
};

std::vector<ArenaBuffer> arena_buffers(const Plan& plan, std::size_t method);

/// The support library's function, or else the kind of step, such as "loops".
std::string kernel_of(const Step& step);

/// A user's name, with what a terminal would act on escaped.
std::string printable(std::string_view name);

/// Three digits and a decimal prefix, as in "46.8 MB".
std::string quantity(std::int64_t count, std::string_view unit);

/// "view", "loops", "kernel", "libtorch" or "user".
std::string_view name_of(Dispatch::Kind kind);

}  // namespace ingot::compiler
