// Generated files that hold the support code that they use, and so need no other of Ingot's.
#pragma once

#include <string>

#include "codegen/packaging/generate.h"
#include "codegen/packaging/single_file/user_headers.h"

namespace ingot::compiler {

/// Rewrites the header and the source of the model `name`, for any target.
void make_self_contained(GeneratedSource& files, const std::string& name,
                         const UserHeaders& user_headers);

}  // namespace ingot::compiler
