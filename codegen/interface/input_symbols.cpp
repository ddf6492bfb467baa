#include "codegen/interface/input_symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <ranges>
#include <string_view>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

std::vector<InputNumber> all_numbers_of(const std::vector<Port>& inputs) {
  std::vector<InputNumber> numbers;
  for (int port = 0; port < std::ssize(inputs); ++port) {
    std::ranges::copy(numbers_of(inputs[port], port), std::back_inserter(numbers));
  }
  return numbers;
}

/// How `number` determines `symbol`, if it does. A bool or a float is its one symbol.
std::optional<InputSymbol> solve(const InputNumber& number, Symbol symbol) {
  if (number.expected->symbols != SymbolSet{symbol}) return std::nullopt;
  if (number.expected->op != Op::kIndex) return InputSymbol{symbol, number};
  const Sym size = number.expected->index;
  const std::optional<Sym> scale = stride_along(size, symbol);
  if (!scale) return std::nullopt;
  const std::optional<std::int64_t> shift = (size - *scale * symbol).constant();
  if (!scale->constant() || !shift) return std::nullopt;
  return InputSymbol{symbol, number, *scale->constant(), *shift};
}

InputSymbol best_source(const std::vector<InputNumber>& numbers, Symbol symbol) {
  std::optional<InputSymbol> derived;
  for (const InputNumber& number : numbers) {
    const std::optional<InputSymbol> found = solve(number, symbol);
    if (found && found->is_plain()) return *found;
    if (!derived) derived = found;
  }
  invariant(derived.has_value(), fmt::format("no input determines {}", symbol->name));
  return *derived;
}

/// Words conditions as people write them, which is not always how they are stored.
std::string python_text(Expr value) {
  const std::vector<Expr>& operands = value->operands;
  if (value.dtype() != DType::kBool) return to_string(value);
  if (value->op == Op::kNot && operands[0]->op == Op::kEqual) {
    return to_string(operands[0]->operands[0]) + " != " + to_string(operands[0]->operands[1]);
  }
  if ((value->op == Op::kLess || value->op == Op::kLessEqual) && operands[0]->op == Op::kConstant) {
    return to_string(operands[1]) + (value->op == Op::kLess ? " > " : " >= ") +
           to_string(operands[0]);
  }
  if (value->op != Op::kAnd && value->op != Op::kOr) return to_string(value);
  const auto side = [&](Expr operand) {
    const bool binds_loosely = operand->op == Op::kOr && value->op == Op::kAnd;
    return binds_loosely ? "(" + python_text(operand) + ")" : python_text(operand);
  };
  return side(operands[0]) + (value->op == Op::kAnd ? " and " : " or ") + side(operands[1]);
}

}  // namespace

std::string python_path(const Port& port) {
  std::string path;
  for (const auto letters : std::views::split(port.name, '.')) {
    const std::string_view key(letters.begin(), letters.end());
    const bool is_index =
        !key.empty() && key.find_first_not_of("0123456789") == std::string_view::npos;
    path += path.empty() ? std::string(key)
            : is_index   ? fmt::format("[{}]", key)
                         : fmt::format(".{}", key);
  }
  return path;
}

std::vector<InputNumber> numbers_of(const Port& port, int number) {
  if (port.kind == Port::Kind::kScalar) return {{number, InputNumber::kScalar, port.scalar}};
  std::vector<InputNumber> sizes;
  for (int dimension = 0; dimension < std::ssize(port.type.shape); ++dimension) {
    sizes.push_back({number, dimension, integer(port.type.shape[dimension])});
  }
  return sizes;
}

InputSymbols::InputSymbols(const Signature& signature)
    : signature_(signature), numbers_(all_numbers_of(signature.inputs)) {
  for (const Symbol symbol : signature.symbols) symbols_.push_back(best_source(numbers_, symbol));
  std::ranges::sort(symbols_, {}, [](const InputSymbol& symbol) {
    return std::pair(symbol.source.port, symbol.source.dimension);
  });
  for (const InputSymbol& symbol : symbols_) {
    const Symbol source =
        Symbol::size(describe(symbol.source), source_range(symbol), symbol.symbol->hint);
    in_users_terms_.emplace_back(symbol.symbol,
                                 floor_div(Sym(source) - symbol.shift, symbol.scale));
  }
}

const InputSymbol* InputSymbols::find(Symbol symbol) const {
  const auto found = std::ranges::find(symbols_, symbol, &InputSymbol::symbol);
  return found == symbols_.end() ? nullptr : &*found;
}

const InputSymbol* InputSymbols::determined_by(const InputNumber& number) const {
  const auto found = std::ranges::find(symbols_, number, &InputSymbol::source);
  return found == symbols_.end() ? nullptr : &*found;
}

bool InputSymbols::determine(Expr value) const {
  return std::ranges::all_of(value->symbols, [&](Symbol symbol) { return find(symbol); });
}

Range InputSymbols::source_range(const InputSymbol& symbol) const {
  Range range = symbol.is_plain() ? symbol.symbol->range : symbol.source.expected->index.range();
  if (symbol.source.dimension != InputNumber::kScalar)
    range.min = std::max<std::int64_t>(range.min, 0);
  return range;
}

std::string InputSymbols::name_of(const InputNumber& number) const {
  const auto& names = signature_.inputs[number.port].size_names;
  const auto found = names.find(number.dimension);
  return found == names.end() ? "" : found->second;
}

std::string InputSymbols::describe(const InputNumber& number) const {
  if (std::string given = name_of(number); !given.empty()) return given;
  std::string name = python_path(signature_.inputs[number.port]);
  if (number.dimension == InputNumber::kScalar) return name;
  return fmt::format("{}.shape[{}]", name, number.dimension);
}

std::string InputSymbols::describe(Expr value) const {
  return python_text(substitute(value, in_users_terms_));
}

}  // namespace ingot::compiler
