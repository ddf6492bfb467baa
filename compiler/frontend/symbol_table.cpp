#include "compiler/frontend/symbol_table.h"

#include <algorithm>

#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

/// The archive has no typical value for a size that depends on data.
constexpr std::int64_t kDataDependentHint = 64;

/// For `Symbol('s0', ...)` in srepr and `s0` in Python's notation; otherwise null.
const std::string* symbol_name(const Syntax& syntax) {
  if (syntax.kind == Syntax::Kind::kName) {
    const bool is_numbered = syntax.text.back() >= '0' && syntax.text.back() <= '9';
    return is_numbered ? &syntax.text : nullptr;
  }
  const bool is_symbol = syntax.kind == Syntax::Kind::kCall && syntax.operands.size() == 2 &&
                         syntax.operands[0].text == "Symbol";
  return is_symbol ? &syntax.operands[1].text : nullptr;
}

void collect_symbols(const Syntax& syntax, std::vector<std::string>& names) {
  if (const std::string* name = symbol_name(syntax)) {
    if (std::ranges::count(names, *name) == 0) names.push_back(*name);
    return;
  }
  const std::size_t first = syntax.kind == Syntax::Kind::kCall ? 1 : 0;
  for (std::size_t i = first; i < syntax.operands.size(); ++i) {
    collect_symbols(syntax.operands[i], names);
  }
}

/// PyTorch calls floats zf0 and zuf0.
bool names_real(const std::string& name) { return name.starts_with('z'); }

Expr value_of(Symbol symbol, bool is_real) { return is_real ? variable(symbol) : integer(symbol); }

}  // namespace

Range enforced_range(Range recorded) {
  if (recorded.min > 0 && recorded.min <= 2) recorded.min = 0;
  return recorded;
}

const SymbolTable::Parsed& SymbolTable::parsed(const std::string& expression) {
  if (const auto found = parsed_.find(expression); found != parsed_.end()) return found->second;
  Parsed entry{parse_python(expression)};
  collect_symbols(entry.syntax, entry.symbols);
  return parsed_.emplace(expression, std::move(entry)).first->second;
}

std::vector<std::string> SymbolTable::unbound_in(const exported::Scalar& scalar) {
  if (scalar.literal) return {};
  std::vector<std::string> names = parsed(scalar.expression).symbols;
  std::erase_if(names, [this](const std::string& name) { return bindings_.contains(name); });
  return names;
}

Expr SymbolTable::evaluate(const std::string& expression) {
  return compiler::evaluate(parsed(expression).syntax, [this](const Syntax& syntax) {
    const std::string* name = symbol_name(syntax);
    return name != nullptr ? bindings_.at(*name) : Expr();
  });
}

Expr SymbolTable::find(const exported::Scalar& scalar) {
  if (scalar.literal) return scalar.literal;
  return unbound_in(scalar).empty() ? evaluate(scalar.expression) : Expr();
}

std::optional<SymbolTable::Line> SymbolTable::line_of(const exported::Scalar& scalar) {
  const std::vector<std::string> names = unbound_in(scalar);
  if (names.size() != 1 || names_real(names[0])) return std::nullopt;
  const Symbol probe = Symbol::size(names[0], {}, 1);
  bindings_[names[0]] = integer(probe);
  const Sym value = to_int(evaluate(scalar.expression));
  bindings_.erase(names[0]);
  const std::int64_t slope = stride_along(value, probe).value_or(0).constant().value_or(0);
  if (slope == 0) return std::nullopt;
  return Line{names[0], slope, value - slope * Sym(probe)};
}

Range SymbolTable::range_of(const std::string& name) const {
  return ranges_.contains(name) ? ranges_.at(name) : Range();
}

Symbol SymbolTable::make_unique_symbol(const std::string& name, Range range, std::int64_t hint) {
  require_well_formed(range.min <= range.max, "a range is empty");
  std::string unique = name;
  for (int i = 1; !taken_names_.insert(unique).second; ++i) unique = fmt::format("{}_{}", name, i);
  return Symbol::size(unique, range, hint);
}

std::vector<Symbol> SymbolTable::declare_inputs(const std::vector<InputSize>& sizes) {
  std::vector<Symbol> symbols;
  const auto declare = [&](const std::string& name, const std::string& readable,
                           std::int64_t hint) {
    Range range = enforced_range(range_of(name));
    if (!ranges_.contains(name) && !names_real(name)) range.min = 0;
    symbols.push_back(make_unique_symbol(readable.empty() ? name : readable, range, hint));
    bindings_[name] = value_of(symbols.back(), names_real(name));
  };
  for (const auto& [size, readable] : sizes) {
    if (unbound_in(*size).empty()) continue;
    if (const std::string* name = symbol_name(parsed(size->expression).syntax)) {
      declare(*name, readable, size->hint.value_or(kDataDependentHint));
    }
  }
  // What is left occurs only in derived sizes, such as 2 * s0 + 1.
  for (const auto& [size, readable] : sizes) {
    const std::optional<Line> line = line_of(*size);
    if (!line || !line->intercept.constant()) continue;
    const Sym hint =
        floor_div(size->hint.value_or(kDataDependentHint) - line->intercept, line->slope);
    declare(line->symbol, "", hint.hint());
  }
  for (const auto& [size, readable] : sizes) {
    if (!find(*size)) refuse("no input's size determines the symbols of {}", size->expression);
  }
  return symbols;
}

Expr SymbolTable::introduce(const std::string& name, Range range, bool is_real) {
  if (is_real) range = {};
  const std::int64_t hint = std::max(range.min, std::min(kDataDependentHint, range.max));
  introduced_.push_back(make_unique_symbol(name, range, hint));
  return value_of(introduced_.back(), is_real);
}

Sym SymbolTable::result_size(const exported::Scalar& size) {
  for (const std::string& name : unbound_in(size)) {
    const Range range = range_of(name);
    bindings_[name] = introduce(name, {std::max<std::int64_t>(range.min, 0), range.max}, false);
  }
  return to_int(find(size));
}

Expr SymbolTable::result_scalar(const exported::Scalar& scalar) {
  const std::vector<std::string> unbound = unbound_in(scalar);
  // Tracing replaces a symbol that it learns to be equal to something, and then asserts so.
  if (unbound.empty()) return introduce("item", {}, is_floating(find(scalar).dtype()));
  const std::string& name = unbound[0];
  const Syntax& syntax = parsed(scalar.expression).syntax;
  if (symbol_name(syntax) != nullptr) {
    return bindings_[name] = introduce(name, range_of(name), names_real(name));
  }
  // A bool is recorded as a symbol's comparison with 1.
  const bool is_bool = syntax.kind == Syntax::Kind::kCall && syntax.operands[0].text == "Equality";
  if (is_bool && unbound.size() == 1)
    return bindings_[name] = integer(make_unique_symbol(name, {0, 1}, 1));

  const Expr value = introduce("item", {}, false);
  unify(scalar, value);
  if (!find(scalar)) refuse("no one node determines the symbols of {}", scalar.expression);
  return value;
}

Sym SymbolTable::layout(const exported::Scalar& stride) {
  if (const Expr value = find(stride)) return to_int(value);
  if (stride.hint) return *stride.hint;
  layout_symbols_.push_back(Symbol::size("layout", {}, 1));
  return layout_symbols_.back();
}

bool SymbolTable::depends_on_layout(Expr value) const {
  return std::ranges::any_of(value->symbols,
                             [this](Symbol symbol) { return contains(layout_symbols_, symbol); });
}

void SymbolTable::unify(const exported::Scalar& recorded, Expr actual) {
  if (unbound_in(recorded).empty()) return;
  if (const std::string* name = symbol_name(parsed(recorded.expression).syntax)) {
    bindings_[*name] = actual;
  } else if (const std::optional<Line> line = line_of(recorded)) {
    bindings_[line->symbol] = integer(floor_div(to_int(actual) - line->intercept, line->slope));
  }
}

bool SymbolTable::allow_zero(const exported::Scalar& size) {
  const std::vector<std::string> names = unbound_in(size);
  if (names.size() != 1 || range_of(names[0]).min != 2) return false;
  ranges_.at(names[0]).min = 0;
  return true;
}

}  // namespace ingot::compiler
