// Takes the values of a shipped weights file over into the layout of today's code.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/model.h"
#include "compiler/ir/plan.h"
#include "compiler/weights/shipped_file.h"

namespace ingot::compiler {

/// For each weight of a plan, its bytes if they need no encoding. No bytes stand for zeros.
using ReadyEntries = std::vector<std::optional<std::span<const std::byte>>>;

/// Gives the entries whose layout is unchanged, which point into `old`, and makes the model compute
/// the rest from what `old` holds. No value of the archive's is left in use. Throws UserError if
/// the file is damaged, is another model's or lacks something.
ReadyEntries migrate(Model& model, const Plan& plan, const ShippedFile& old);

}  // namespace ingot::compiler
