#include "codegen/interface/signature_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

namespace ingot::compiler {
namespace {

std::string describe_range(Range range) {
  if (range.max == Range::kInfinity) {
    return range.min == -Range::kInfinity ? "any" : fmt::format("{} or more", range.min);
  }
  if (range.min == -Range::kInfinity) return fmt::format("up to {}", range.max);
  return fmt::format("{} to {}", range.min, range.max);
}

std::string describe_number(const InputSymbols& inputs, const InputNumber& number) {
  const InputSymbol* symbol = inputs.determined_by(number);
  if (symbol == nullptr) {
    return inputs.determine(number.expected) ? inputs.describe(number.expected) : "set by the data";
  }
  if (number.expected.dtype() != DType::kInt64) return "any";
  const std::string name = inputs.name_of(number);
  const std::string range =
      (name.empty() ? "" : name + ": ") + describe_range(inputs.source_range(*symbol));
  const std::int64_t step = std::abs(symbol->scale);
  return step == 1 ? range : fmt::format("{} in steps of {}", range, step);
}

}  // namespace

std::string describe_port(const InputSymbols& inputs, const Port& port, int number) {
  std::vector<std::string> sizes;
  for (const InputNumber& size : numbers_of(port, number)) {
    sizes.push_back(describe_number(inputs, size));
  }
  if (port.kind == Port::Kind::kScalar) return sizes.front();
  return fmt::format("{}[{}]{}", name_of(port.type.dtype), fmt::join(sizes, ", "),
                     port.is_mutated ? ", changed in place" : "");
}

std::vector<std::string> describe_guards(const InputSymbols& inputs, const Signature& signature) {
  std::vector<std::string> conditions;
  for (const Guard& guard : signature.guards) {
    if (!is_true(guard.condition)) conditions.push_back(inputs.describe(guard.condition));
  }
  return conditions;
}

}  // namespace ingot::compiler
