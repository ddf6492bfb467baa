// Keeps a function from growing with the number of a method's inputs and outputs.
#pragma once

#include <string>
#include <vector>

namespace ingot::compiler {

/// The statements in order. Many are divided among lambdas that stay functions of their own, since
/// compilers take more than linear time over a long one.
std::string in_parts(const std::vector<std::string>& statements);
/// The same for statements that may return an Error.
std::string in_parts_that_refuse(const std::vector<std::string>& statements);

}  // namespace ingot::compiler
