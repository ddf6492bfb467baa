// Quotients and remainders of symbolic integers. Views are chains of these, and nearly all cancel.
#include <ingot/index.h>

#include <algorithm>
#include <numeric>

#include "compiler/ir/polynomial.h"
#include "compiler/ir/sym.h"

namespace ingot::compiler {
namespace {

std::optional<Term> divide_term(Term term, const Term& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom* atom : divisor.factors) {
    const auto found = std::ranges::find(term.factors, atom);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// value = divisor * quotient + rest, where `rest` may be anything.
struct Split {
  Sym quotient, rest;
};

/// Takes out each multiple of `divisor` whose removal leaves fewer terms.
Split split(Sym value, Sym divisor) {
  const Term& leading = *std::ranges::max_element(
      divisor.terms(), {}, [](const Term& term) { return term.factors.size(); });
  Split result{0, value};
  for (const Term& term : value.terms()) {
    const std::optional<Term> quotient = divide_term(term, leading);
    if (!quotient) continue;
    const Sym multiple(std::vector<Term>{*quotient});
    const Sym rest = add_terms(result.rest, -multiple * divisor);
    if (rest.terms().size() < result.rest.terms().size()) {
      result = {add_terms(result.quotient, multiple), rest};
    }
  }
  return result;
}

/// As `split`, but also brings the constant term below a constant divisor, so that equal sizes have
/// one form.
Split reduce_by(Sym value, Sym divisor) {
  Split result = split(value, divisor);
  const std::vector<Term>& terms = result.rest.terms();
  if (divisor.constant() && !terms.empty() && terms.back().factors.empty()) {
    const Sym whole = ingot::floor_div(terms.back().coefficient, *divisor.constant());
    result = {add_terms(result.quotient, whole), add_terms(result.rest, -whole * divisor)};
  }
  return result;
}

/// The least int64 is left out, since it is its own negation.
bool is_negative(Sym value) { return value.range().max < 0 && (-value).range().min > 0; }

bool is_remainder(Sym value, Sym divisor) { return known_le(0, value) && known_lt(value, divisor); }

/// value = factor * high + low with `low` in [0, factor), and divisor = factor * `divisor`.
struct Digits {
  Sym factor, high, low, divisor;
};

/// Finds a factor of the divisor below which the terms of `value` cannot carry.
std::optional<Digits> find_digits(Sym value, Sym divisor) {
  std::int64_t content = 0;
  for (const Term& term : divisor.terms()) content = std::gcd(content, term.coefficient);
  for (const Term& term : value.terms()) {
    Term common{std::gcd(term.coefficient, content), {}};
    for (const Atom* atom : term.factors) {
      common.factors.push_back(atom);
      if (!divide_exactly(divisor, Sym(std::vector<Term>{common}))) common.factors.pop_back();
    }
    const Sym factor(std::vector<Term>{common});
    if (factor == 1 || term.factors.empty()) continue;
    const auto [high, low] = reduce_by(value, factor);
    if (is_remainder(low, factor))
      return Digits{factor, high, low, *divide_exactly(divisor, factor)};
  }
  return std::nullopt;
}

/// The quotient, if every possible `value` has the same.
std::optional<std::int64_t> fixed_quotient(Sym value, Sym divisor) {
  if (is_remainder(value, divisor)) return 0;
  const Range range = value.range();
  if (!divisor.constant() || range.min == -Range::kInfinity || range.max == Range::kInfinity) {
    return std::nullopt;
  }
  const std::int64_t least = ingot::floor_div(range.min, *divisor.constant());
  if (least != ingot::floor_div(range.max, *divisor.constant())) return std::nullopt;
  return least;
}

/// At the hinted sizes, and so for certain if both are constants.
bool can_multiply(Sym a, Sym b) {
  std::int64_t product = 0;
  return !__builtin_mul_overflow(a.hint(), b.hint(), &product);
}

/// `divisor` is not negative, and no term of `value` is a multiple of it.
Sym divide_rest(Sym value, Sym divisor) {
  if (const auto fixed = fixed_quotient(value, divisor)) return *fixed;
  if (const auto digits = find_digits(value, divisor))
    return floor_div(digits->high, digits->divisor);
  const Term& last = value.terms().back();
  const Sym addend = last.factors.empty() ? last.coefficient : 0;
  const Atom* inner = sole_atom(add_terms(value, -addend));
  if (inner && !inner->symbol && known_le(0, inner->right)) {
    if (inner->kind == Atom::Kind::kFloorDiv && can_multiply(inner->right, divisor)) {
      return floor_div(inner->left + addend * inner->right, inner->right * divisor);
    }
    if (inner->kind == Atom::Kind::kMod && addend == 0) {
      if (const auto period = divide_exactly(inner->right, divisor)) {
        return mod(floor_div(inner->left, divisor), *period);
      }
    }
  }
  return Sym(make_atom(Atom::Kind::kFloorDiv, value, divisor));
}

bool has_terms(Sym value, Sym part) {
  return !part.terms().empty() && std::ranges::all_of(part.terms(), [&](const Term& term) {
    return std::ranges::find(value.terms(), term) != value.terms().end();
  });
}

/// Joins `scale` * `remainder`, a term of `value`, with the digit above it.
std::optional<Sym> join_digits(Sym value, Sym scale, const Atom* remainder) {
  const Sym others = add_terms(value, -scale * Sym(remainder));
  const Sym weight = scale * remainder->right;
  const Sym quotient = floor_div(remainder->left, remainder->right);
  if (has_terms(others, weight * quotient)) {
    return add_terms(add_terms(others, -weight * quotient), scale * remainder->left);
  }
  for (const Term& term : others.terms()) {
    for (const Atom* above : term.factors) {
      if (above->kind != Atom::Kind::kMod || above->left != quotient) continue;
      if (!has_terms(others, weight * Sym(above)) || !known_le(0, above->right)) continue;
      if (!can_multiply(remainder->right, above->right)) continue;
      const Sym joined = mod(remainder->left, remainder->right * above->right);
      return add_terms(add_terms(others, -weight * Sym(above)), scale * joined);
    }
  }
  return std::nullopt;
}

}  // namespace

Sym recombine(Sym value) {
  if (value.terms().size() < 2) return value;
  for (const Term& term : value.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->kind != Atom::Kind::kMod || !known_le(0, atom->right)) continue;
      const Sym scale(std::vector<Term>{*divide_term(term, {1, {atom}})});
      if (const auto joined = join_digits(value, scale, atom)) return recombine(*joined);
    }
  }
  return value;
}

std::optional<Sym> divide_exactly(Sym a, Sym b) {
  if (b == 0) return std::nullopt;
  const auto [quotient, rest] = split(a, b);
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

// A divisor that may be zero is treated as positive: it is a size, and where that is zero nothing
// is indexed.
Sym floor_div(Sym a, Sym b) {
  if (b == 1) return a;
  if (a == 0 || b == 0) return 0;
  if (is_negative(b)) return floor_div(-a, -b);
  if (!known_le(0, b)) return Sym(make_atom(Atom::Kind::kFloorDiv, a, b));
  const auto [quotient, rest] = reduce_by(a, b);
  return rest == 0 ? quotient : add_terms(quotient, divide_rest(rest, b));
}

Sym mod(Sym a, Sym b) {
  if (b == 0) return a;
  if (a == 0 || b == 1) return 0;
  if (is_negative(b)) return -mod(-a, -b);
  if (!known_le(0, b)) return Sym(make_atom(Atom::Kind::kMod, a, b));
  const Sym rest = reduce_by(a, b).rest;
  if (rest == 0) return 0;
  if (const auto fixed = fixed_quotient(rest, b)) return add_terms(rest, -b * *fixed);
  if (const auto digits = find_digits(rest, b)) {
    return add_terms(digits->factor * mod(digits->high, digits->divisor), digits->low);
  }
  const Atom* inner = sole_atom(rest);
  if (inner && inner->kind == Atom::Kind::kMod && divide_exactly(inner->right, b)) {
    return mod(inner->left, b);
  }
  return Sym(make_atom(Atom::Kind::kMod, rest, b));
}

Sym ceil_div(Sym a, Sym b) { return floor_div(a + b - 1, b); }

}  // namespace ingot::compiler
