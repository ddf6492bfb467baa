// Finds the operator that computes what an in-place or out= operator writes.
#pragma once

#include "compiler/aten/schema.h"

namespace ingot::compiler {

/// An operator that takes the same arguments by name, except those that are only written, and has
/// defaults for any others. It returns the results of `schema` that are not written arguments, then
/// the new values of those. Null if there is none.
const Schema* pure_overload(const Schema& schema);

/// The tensors that a node writes, in argument order.
std::vector<Value*> written_operands(const Node& node, const Schema& schema);

/// Makes a node that was `schema` a call of `pure`. Its results are left as they are.
void retarget(Node& node, const Schema& schema, const Schema& pure);

}  // namespace ingot::compiler
