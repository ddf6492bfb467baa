// A call into libtorch as statements of a step function, over <ingot/libtorch.h>.
#pragma once

#include <set>
#include <string>

#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Both parts may throw.
struct LibtorchStatements {
  /// Calls the operator, and gives the sizes that depend on data their values.
  std::string invocation;
  /// Copies whatever is not in its buffer yet.
  std::string stores;
};

/// `locals` hands out the names of the variables that the statements declare.
LibtorchStatements print_libtorch_call(const LibtorchCall& call, const Spelling& spelling,
                                       NameScope locals);

/// The headers that the program's calls into libtorch need; none if it has no such call.
std::set<std::string> libtorch_headers(const Program& program);

}  // namespace ingot::compiler
