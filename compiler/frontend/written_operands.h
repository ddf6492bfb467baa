// How a node tells what auto_functionalized has revealed of an operator that has no schema.
#pragma once

namespace ingot::compiler {

/// The name of an extra argument. A node that has it works on copies, and its results end with
/// their new values. It lists those operands, or is None if the archive does not say which they
/// are.
constexpr const char* kWrittenOperands = "ingot.written";

}  // namespace ingot::compiler
