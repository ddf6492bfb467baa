#include "codegen/text/scalar_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "codegen/text/code.h"
#include "compiler/ir/error.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {
namespace {

Code expression_code(Expr value, const Spelling& spelling);

Code sym_code(Sym value, const Spelling& spelling) {
  return index_code(value, [&](Symbol symbol) {
    return symbol->definition ? expression_code(Expr(symbol->definition), spelling)
                              : Code{spelling.symbol(symbol)};
  });
}

Code expression_code(Expr value, const Spelling& spelling) {
  invariant(!value->can_fault && !value->has_reduction, "an expression needs a loop of its own");
  if (value->op == Op::kIndex || value->op == Op::kVariable)
    return sym_code(value->index, spelling);
  if (value->op == Op::kLoad) {
    return {fmt::format("{}[{}]", spelling.buffer(value->buffer),
                        sym_code(value->index, spelling).text)};
  }
  std::vector<Code> operands;
  for (const Expr operand : value->operands) operands.push_back(expression_code(operand, spelling));
  return operation_code(value, operands);
}

}  // namespace

std::string_view cpp_type(DType dtype) {
  // In the order of DType.
  constexpr std::array<std::string_view, 15> kTypes = {
      "bool",          "std::uint8_t",          "std::int8_t",           "std::int16_t",
      "std::int32_t",  "std::int64_t",          "std::uint16_t",         "std::uint32_t",
      "std::uint64_t", "ingot::Half",           "ingot::BFloat16",       "float",
      "double",        "ingot::Complex<float>", "ingot::Complex<double>"};
  return kTypes[static_cast<int>(dtype)];
}

std::string cpp_string(std::string_view text) {
  std::string literal = "\"";
  for (const char byte : text) {
    // Two question marks may start a trigraph.
    if (byte == '"' || byte == '\\' || (byte == '?' && literal.back() == '?')) literal += '\\';
    const auto code = static_cast<unsigned char>(byte);
    literal += code < 0x20 || code >= 0x7f ? fmt::format("\\{:03o}", code) : std::string(1, byte);
  }
  return literal + '"';
}

std::string cpp_expression(Expr value, const Spelling& spelling) {
  return expression_code(value, spelling).text;
}
std::string cpp_expression(Sym value, const Spelling& spelling) {
  return sym_code(value, spelling).text;
}

std::string cpp_memory(const DenseTensor& tensor, const Spelling& spelling) {
  std::string pointer = spelling.buffer(tensor.pointer.buffer);
  if (tensor.pointer.offset != 0) {
    pointer = fmt::format("&{}[{}]", pointer, cpp_expression(tensor.pointer.offset, spelling));
  }
  std::vector<std::string> sizes;
  for (const Sym size : tensor.shape) sizes.push_back(cpp_expression(size, spelling));
  return fmt::format("{}, {{{}}}", pointer, fmt::join(sizes, ", "));
}

}  // namespace ingot::compiler
