// Scalar types and expressions as C++ text.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "compiler/ir/expr.h"

namespace ingot::compiler {

struct DenseTensor;

/// How the surrounding code spells a symbol, and a pointer to a buffer's first element.
struct Spelling {
  std::function<std::string(Symbol)> symbol;
  std::function<std::string(const Buffer*)> buffer;
};

/// As in "float", "std::int64_t" or "ingot::Half". The types of ours are in <ingot/scalar.h>.
std::string_view cpp_type(DType dtype);

/// A string literal holding any bytes.
std::string cpp_string(std::string_view text);

/// One C++ expression, which may use <ingot/math.h>. `value` holds no reduction or check.
std::string cpp_expression(Expr value, const Spelling& spelling);
std::string cpp_expression(Sym value, const Spelling& spelling);

/// Two arguments: a pointer and a braced shape.
std::string cpp_memory(const DenseTensor& tensor, const Spelling& spelling);

}  // namespace ingot::compiler
