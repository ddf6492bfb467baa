// Interning, ring arithmetic and printing of symbolic integers.
#include "compiler/ir/sym.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ingot/index.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <tuple>
#include <unordered_map>

#include "compiler/ir/context.h"
#include "compiler/ir/error.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/limits.h"
#include "compiler/ir/polynomial.h"

namespace ingot::compiler {
namespace {

std::int64_t wrapping_add(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

std::int64_t wrapping_multiply(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

struct TermsHash {
  std::size_t operator()(const std::vector<Term>& terms) const {
    std::size_t hash = 0;
    for (const Term& term : terms) {
      hash = mix_hash(hash, term.coefficient);
      for (const Atom* atom : term.factors) hash = mix_hash(hash, atom->id);
    }
    return hash;
  }
};

struct Tables {
  std::deque<SymbolInfo> symbols;
  std::vector<const Atom*> symbol_atoms;  ///< Parallel to `symbols`.
  std::deque<Atom> atoms;
  std::map<std::tuple<Atom::Kind, std::int64_t, std::int64_t>, const Atom*> compound_atoms;
  std::unordered_map<std::vector<Term>, Polynomial, TermsHash> polynomials;
  const Polynomial *zero = nullptr, *one = nullptr;
};

Tables& tables() { return CompilerContext::state<Tables>(); }

const Atom* add_atom(Atom atom) {
  atom.id = static_cast<std::int64_t>(tables().atoms.size());
  return &tables().atoms.emplace_back(atom);
}

std::int64_t hint_of(const Atom& atom) {
  const std::int64_t left = atom.left.hint(), right = atom.right.hint();
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return (*atom.symbol)->hint;
    case Atom::Kind::kFloorDiv:
      return ingot::floor_div(left, right);
    case Atom::Kind::kMod:
      return ingot::floor_mod(left, right);
    case Atom::Kind::kMin:
      return std::min(left, right);
    case Atom::Kind::kMax:
      break;
  }
  return std::max(left, right);
}

void merge_symbols_of(const Atom& atom, SymbolSet& into) {
  if (!atom.symbol) {
    merge_into(into, atom.left.symbols());
    merge_into(into, atom.right.symbols());
  } else if ((*atom.symbol)->definition) {
    merge_into(into, (*atom.symbol)->dependencies);
  } else {
    merge_into(into, {*atom.symbol});
  }
}

/// `terms` are in canonical form.
const Polynomial* intern(const std::vector<Term>& terms) {
  auto& polynomials = tables().polynomials;
  if (const auto found = polynomials.find(terms); found != polynomials.end()) return &found->second;
  Polynomial polynomial{terms, static_cast<std::int64_t>(polynomials.size()), {}, range_of(terms)};
  for (const Term& term : terms) {
    std::int64_t product = term.coefficient;
    for (const Atom* atom : term.factors) {
      merge_symbols_of(*atom, polynomial.symbols);
      product = wrapping_multiply(product, hint_of(*atom));
      polynomial.complexity += 1 + atom->left.complexity() + atom->right.complexity();
    }
    polynomial.complexity = std::min(polynomial.complexity + 1, std::int64_t{1} << 40);
    polynomial.hint = wrapping_add(polynomial.hint, product);
  }
  return &polynomials.emplace(terms, std::move(polynomial)).first->second;
}

std::vector<Term> canonical(std::vector<Term> terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, {}, &Atom::id);
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    if (a.factors.empty() || b.factors.empty()) return a.factors.size() > b.factors.size();
    return std::ranges::lexicographical_compare(a.factors, b.factors, {}, &Atom::id, &Atom::id);
  });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = wrapping_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

const Polynomial* intern_constant(std::int64_t value) {
  Tables& known = tables();
  if (known.zero == nullptr) {
    known.zero = intern({});
    known.one = intern({{1, {}}});
  }
  if (value == 0) return known.zero;
  return value == 1 ? known.one : intern({{value, {}}});
}

Sym rebuild(const Atom& atom, const std::function<Sym(Symbol)>& replacement) {
  if (atom.symbol) return replacement(*atom.symbol);
  const Sym left = replace_symbols(atom.left, replacement);
  const Sym right = replace_symbols(atom.right, replacement);
  if (left == atom.left && right == atom.right) return Sym(&atom);
  if (atom.kind == Atom::Kind::kFloorDiv) return floor_div(left, right);
  if (atom.kind == Atom::Kind::kMod) return mod(left, right);
  return atom.kind == Atom::Kind::kMin ? min(left, right) : max(left, right);
}

std::string to_string(const Atom& atom, bool is_alone) {
  if (atom.symbol) {
    const ExprNode* definition = (*atom.symbol)->definition;
    return definition ? "{" + to_string(Expr(definition)) + "}" : (*atom.symbol)->name;
  }
  if (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax) {
    return fmt::format("{}({}, {})", atom.kind == Atom::Kind::kMin ? "min" : "max",
                       to_string(atom.left), to_string(atom.right));
  }
  const auto operand = [](Sym value) {
    return value.constant() || value.symbol() ? to_string(value) : "(" + to_string(value) + ")";
  };
  const std::string text =
      operand(atom.left) + (atom.kind == Atom::Kind::kMod ? " % " : " // ") + operand(atom.right);
  return is_alone ? text : "(" + text + ")";
}

}  // namespace

Symbol make_symbol(SymbolInfo info) {
  info.id = static_cast<std::int64_t>(tables().symbols.size());
  if (info.name.empty()) info.name = fmt::format("i{}", info.id);
  const Symbol symbol(&tables().symbols.emplace_back(std::move(info)));
  tables().symbol_atoms.push_back(add_atom({Atom::Kind::kSymbol, symbol, 0, 0, 0}));
  return symbol;
}

Symbol Symbol::size(std::string name, Range range, std::int64_t hint) {
  return make_symbol({.name = std::move(name), .range = range, .hint = hint});
}

Symbol Symbol::counter(std::string name) { return size(std::move(name), {0, Range::kInfinity}, 0); }

Symbol Symbol::axis(Sym extent) {
  const std::int64_t limit = extent.range().max;
  const std::int64_t last =
      limit == Range::kInfinity ? limit : std::max<std::int64_t>(limit - 1, 0);
  return make_symbol({.range = {0, last}, .hint = extent.hint() / 2, .extent = extent});
}

bool Symbol::operator<(const Symbol& other) const { return info_->id < other.info_->id; }

void merge_into(SymbolSet& into, const SymbolSet& from) {
  if (from.empty() || from == into) return;
  SymbolSet merged;
  std::set_union(into.begin(), into.end(), from.begin(), from.end(), std::back_inserter(merged));
  into = std::move(merged);
}

bool contains(const SymbolSet& set, Symbol symbol) {
  return std::ranges::find(set, symbol) != set.end();
}

const Atom* make_atom(Atom::Kind kind, Sym left, Sym right) {
  const Atom*& atom = tables().compound_atoms[{kind, left.id(), right.id()}];
  if (!atom) atom = add_atom({kind, std::nullopt, left, right, 0});
  return atom;
}

const Atom* sole_atom(Sym value) {
  const std::vector<Term>& terms = value.terms();
  const bool is_sole =
      terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_sole ? terms[0].factors[0] : nullptr;
}

Sym::Sym(std::int64_t value) : polynomial_(intern_constant(value)) {}
Sym::Sym(Symbol symbol) : Sym(tables().symbol_atoms[symbol->id]) {}
Sym::Sym(const Atom* atom) : polynomial_(intern({{1, {atom}}})) {}
Sym::Sym(std::vector<Term> terms) : polynomial_(intern(canonical(std::move(terms)))) {}

const std::vector<Term>& Sym::terms() const { return polynomial_->terms; }
const SymbolSet& Sym::symbols() const { return polynomial_->symbols; }
Range Sym::range() const { return polynomial_->range; }
std::int64_t Sym::hint() const { return polynomial_->hint; }
std::int64_t Sym::complexity() const { return polynomial_->complexity; }
std::int64_t Sym::id() const { return polynomial_->id; }

std::optional<std::int64_t> Sym::constant() const {
  if (terms().empty() || terms()[0].factors.empty()) return hint();
  return std::nullopt;
}

std::optional<Symbol> Sym::symbol() const {
  const Atom* atom = sole_atom(*this);
  return atom ? atom->symbol : std::nullopt;
}

Sym add_terms(Sym a, Sym b) {
  if (a.terms().empty()) return b;
  if (b.terms().empty()) return a;
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Sym(std::move(terms));
}

Sym operator+(Sym a, Sym b) { return recombine(add_terms(a, b)); }
Sym operator-(Sym a, Sym b) { return a + -b; }
Sym operator-(Sym a) { return a * -1; }

Sym operator*(Sym a, Sym b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  std::size_t factors = 0;
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      factors += left.factors.size() + right.factors.size();
      if (factors > kMaxProductFactors) {
        throw UserError(
            fmt::format("a product of sizes passes the limit of {} factors", kMaxProductFactors));
      }
      Term product{wrapping_multiply(left.coefficient, right.coefficient), left.factors};
      product.factors.insert(product.factors.end(), right.factors.begin(), right.factors.end());
      terms.push_back(std::move(product));
    }
  }
  return Sym(std::move(terms));
}

Sym replace_symbols(Sym value, const std::function<Sym(Symbol)>& replacement) {
  if (value.constant()) return value;
  Sym sum;
  for (const Term& term : value.terms()) {
    Sym product = term.coefficient;
    for (const Atom* atom : term.factors) product *= rebuild(*atom, replacement);
    sum = add_terms(sum, product);
  }
  return recombine(sum);
}

std::optional<Sym> stride_along(Sym value, Symbol symbol) {
  if (!value.depends_on(symbol)) return Sym(0);
  std::vector<Term> stride;
  for (Term term : value.terms()) {
    const auto uses = std::erase(term.factors, tables().symbol_atoms[symbol->id]);
    const auto depends = [&](const Atom* atom) { return Sym(atom).depends_on(symbol); };
    if (uses > 1 || std::ranges::any_of(term.factors, depends)) return std::nullopt;
    if (uses == 1) stride.push_back(std::move(term));
  }
  return Sym(std::move(stride));
}

std::string to_string(Sym value) {
  if (value.constant()) return std::to_string(*value.constant());
  std::string text;
  for (const Term& term : value.terms()) {
    const bool is_negative = term.coefficient < 0;
    const bool is_unit = term.coefficient == 1 || term.coefficient == -1;
    std::vector<std::string> factors;
    if (!is_unit || term.factors.empty()) {
      factors.push_back(std::to_string(term.coefficient).substr(is_negative ? 1 : 0));
    }
    const bool is_alone = term.coefficient == 1 && term.factors.size() == 1;
    for (const Atom* atom : term.factors) factors.push_back(to_string(*atom, is_alone));
    if (!text.empty()) text += is_negative ? " - " : " + ";
    if (text.empty() && is_negative) text = "-";
    text += fmt::to_string(fmt::join(factors, " * "));
  }
  return text;
}

}  // namespace ingot::compiler
