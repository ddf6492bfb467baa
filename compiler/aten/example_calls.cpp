#include "compiler/aten/example_calls.h"

#include <algorithm>

#include "compiler/aten/boxing.h"
#include "compiler/aten/symbolic.h"

namespace ingot::compiler {
namespace {

std::int64_t number_at(Sym size, const Substitution& values) {
  return example_of(integer(size), values)->integer;
}

/// The operands' sizes and the integer arguments, and the difference of each two neighbours among
/// those, as in `arange`.
Shape candidates_of(const Node& node) {
  Shape sizes, numbers;
  for (const NamedArgument& argument : node.arguments) {
    for (const Value* operand : tensors_in(argument.value))
      sizes.insert(sizes.end(), operand->type.shape.begin(), operand->type.shape.end());
    std::vector<Expr> scalars;
    if (const auto* list = std::get_if<std::vector<Expr>>(&argument.value)) scalars = *list;
    if (const auto* scalar = std::get_if<Expr>(&argument.value)) scalars = {*scalar};
    for (const Expr scalar : scalars) {
      if (scalar.dtype() == DType::kInt64) numbers.push_back(as_index(scalar));
    }
  }
  sizes.insert(sizes.begin(), numbers.begin(), numbers.end());
  for (std::size_t k = 1; k < numbers.size(); ++k) sizes.push_back(numbers[k] - numbers[k - 1]);
  return sizes;
}

/// Each symbol moves by another amount, which keeps it a multiple of the usual divisors.
Substitution other_values(const Shape& sizes) {
  constexpr std::int64_t kStep = 24;
  SymbolSet symbols;
  for (const Sym size : sizes) merge_into(symbols, size.symbols());
  Substitution values;
  for (const Symbol symbol : symbols) {
    const std::int64_t larger =
        std::min(symbol->hint + kStep * (std::ssize(values) + 1), symbol->range.max);
    values.emplace_back(symbol,
                        larger != symbol->hint ? larger : std::max(larger / 2, symbol->range.min));
  }
  return values;
}

std::vector<c10::IValue> call_at(const Node& node, int fill, const Substitution& values) {
  c10::Stack stack = box_arguments(
      node, *find_schema(node.op),
      {[&](const Value& value, const Parameter&) { return example_tensor(value, fill, values); },
       [&](Expr scalar) { return example_of(scalar, values); }});
  find_operator(node.op).value().callBoxed(stack);
  return flatten(stack);
}

}  // namespace

at::Tensor example_tensor(const Value& value, int fill, const Substitution& values) {
  const auto numbers = [&](const Shape& sizes) {
    std::vector<std::int64_t> result;
    for (const Sym size : sizes) result.push_back(number_at(size, values));
    return result;
  };
  return filled_tensor(value.type.dtype, numbers(value.type.shape), numbers(value.strides),
                       number_at(value.storage_offset, values), fill);
}

void guess_shapes(Node& node, int fill) {
  const Shape candidates = candidates_of(node);
  const Substitution values = other_values(candidates);
  const std::vector<c10::IValue> others = call_at(node, fill, values);
  const std::vector<Value*> operands = operands_of(node);
  if (others.size() != node.results.size()) throw NeedsNumber();
  for (std::size_t k = 0; k < others.size(); ++k) {
    if (node.results[k] == nullptr) continue;
    Shape& shape = node.results[k]->type.shape;
    const Shape example = shape;
    const at::IntArrayRef other = others[k].toTensor().sizes();
    if (other.size() != shape.size()) throw NeedsNumber();
    const auto fits = [&](std::size_t dim, Sym size) {
      return number_at(size, {}) == example[dim].hint() && number_at(size, values) == other[dim];
    };
    std::vector<std::size_t> unknown;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (example[dim] == other[dim]) continue;
      const auto found =
          std::ranges::find_if(candidates, [&](Sym size) { return fits(dim, size); });
      shape[dim] = found != candidates.end() ? *found : 1;
      if (found == candidates.end()) unknown.push_back(dim);
    }
    // As for the -1 of a new shape.
    const bool may_be_rest =
        unknown.size() == 1 && !operands.empty() && element_count(shape).hint() != 0;
    for (const std::size_t dim : unknown) {
      const Sym all = may_be_rest ? element_count(operands[0]->type.shape) : 0,
                known = element_count(shape);
      const Sym rest = may_be_rest ? divide_exactly(all, known).value_or(floor_div(all, known)) : 0;
      shape[dim] = fits(dim, rest)
                       ? rest
                       : Symbol::size("unknown", {0, Range::kInfinity}, example[dim].hint());
    }
  }
}

}  // namespace ingot::compiler
