// Checks that code which was generated earlier will open a new weights file.
#pragma once

#include <filesystem>

#include "compiler/ir/plan.h"

namespace ingot::compiler {

/// `shipped` is that code's source file, or a weights file that was made for it. Throws UserError
/// unless the plan's weights fit.
void check_against(const Plan& plan, const std::filesystem::path& shipped);

}  // namespace ingot::compiler
