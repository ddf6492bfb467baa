// What can be proved about the values of symbolic integers.
#include <ingot/index.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/context.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/sym.h"

namespace ingot::compiler {
namespace {

constexpr std::int64_t kInfinity = Range::kInfinity;

bool is_infinite(std::int64_t bound) { return bound >= kInfinity || bound <= -kInfinity; }

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) != (b < 0) ? -kInfinity : kInfinity;
  }
  return std::max(product, -kInfinity);
}

/// `unbounded` is the infinity on the side that is being bounded.
std::int64_t saturating_add(std::int64_t a, std::int64_t b, std::int64_t unbounded) {
  std::int64_t sum = 0;
  if (a == unbounded || b == unbounded) return unbounded;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -kInfinity : kInfinity;
  return std::max(sum, -kInfinity);
}

Range multiply(Range a, Range b) {
  const auto [least, greatest] =
      std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                   saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  return {least, greatest};
}

Range quotient_range(Range dividend, Range divisor) {
  if (divisor.min < 0) return {};
  const auto divide = [](std::int64_t bound, std::int64_t by) {
    return is_infinite(bound) ? bound : ingot::floor_div(bound, std::max<std::int64_t>(by, 1));
  };
  Range range{divide(dividend.min, dividend.min < 0 ? divisor.min : divisor.max),
              divide(dividend.max, dividend.max < 0 ? divisor.max : divisor.min)};
  if (divisor.min == 0) range = {ingot::min(range.min, 0), ingot::max(range.max, 0)};
  return range;
}

/// value = scale * atom + rest.
struct Linear {
  const Atom* atom;
  Sym scale, rest;
};

/// Isolates the newest atom. Its bounds hold only older ones, so repeating this comes to an end.
std::optional<Linear> isolate_newest(Sym value) {
  const Atom* newest = nullptr;
  for (const Term& term : value.terms()) {
    if (term.factors.empty()) continue;
    if (!newest || term.factors.back()->id > newest->id) newest = term.factors.back();
  }
  if (!newest) return std::nullopt;
  std::vector<Term> scale, rest;
  for (Term term : value.terms()) {
    const auto power = std::erase(term.factors, newest);
    if (power > 1) return std::nullopt;
    (power == 1 ? scale : rest).push_back(std::move(term));
  }
  return Linear{newest, Sym(std::move(scale)), Sym(std::move(rest))};
}

bool is_nonnegative(Sym value);

/// Whether the form is nonnegative with its atom at the end of its range that makes it least.
bool holds_at_bound(const Linear& form, bool needs_upper) {
  const Atom& atom = *form.atom;
  const auto holds_at = [&](Sym bound) {
    return is_nonnegative(add_terms(form.scale * bound, form.rest));
  };
  const Range range = range_of(atom);
  const std::int64_t extreme = needs_upper ? range.max : range.min;
  // Bounds beyond this could overflow the coefficients.
  constexpr std::int64_t kUsefulBound = std::int64_t{1} << 31;
  if (extreme > -kUsefulBound && extreme < kUsefulBound && holds_at(extreme)) return true;
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return needs_upper && (*atom.symbol)->extent && holds_at(*(*atom.symbol)->extent - 1);
    case Atom::Kind::kMod:
      return needs_upper && is_nonnegative(atom.right) &&
             (holds_at(atom.right - 1) || (is_nonnegative(atom.left) && holds_at(atom.left)));
    case Atom::Kind::kFloorDiv: {
      if (!is_nonnegative(atom.right)) return false;
      // The value is an integer, so it is enough that its multiple stays above -divisor.
      const Sym slack = atom.right - 1;
      const Sym multiple = needs_upper ? atom.left : add_terms(atom.left, -slack);
      return is_nonnegative(
          add_terms(form.scale * multiple, add_terms(form.rest * atom.right, slack)));
    }
    case Atom::Kind::kMin:
    case Atom::Kind::kMax:
      break;
  }
  const bool either_bounds = (atom.kind == Atom::Kind::kMin) == needs_upper;
  return either_bounds ? holds_at(atom.left) || holds_at(atom.right)
                       : holds_at(atom.left) && holds_at(atom.right);
}

bool is_nonnegative(Sym value) {
  if (value.range().min >= 0) return true;
  if (value.range().max < 0) return false;
  struct Proofs : std::unordered_map<std::int64_t, bool> {};
  auto& proofs = CompilerContext::state<Proofs>();
  if (const auto found = proofs.find(value.id()); found != proofs.end()) return found->second;
  bool is_proved = false;
  if (const auto form = isolate_newest(value)) {
    is_proved = is_nonnegative(form->scale)
                    ? holds_at_bound(*form, false)
                    : is_nonnegative(-form->scale) && holds_at_bound(*form, true);
  }
  return proofs[value.id()] = is_proved;
}

class Bounder {
 public:
  explicit Bounder(const std::function<std::optional<Sym>(Symbol)>& limit) : limit_(limit) {}

  std::optional<Sym> bound(Sym value, bool is_upper) const {
    if (!varies(value)) return value;
    Sym sum;
    for (const Term& term : value.terms()) {
      Sym product = term.coefficient;
      const bool term_varies = varies(Sym(std::vector<Term>{term}));
      for (const Atom* atom : term.factors) {
        if (term_varies && term.factors.size() > 1 && !known_le(0, Sym(atom))) return std::nullopt;
        const std::optional<Sym> factor = bound(*atom, is_upper == (term.coefficient > 0));
        if (!factor) return std::nullopt;
        product *= term.factors.size() > 1 && term_varies ? max(*factor, 0) : *factor;
      }
      sum += product;
    }
    return sum;
  }

 private:
  bool varies(Sym value) const {
    return std::ranges::any_of(value.symbols(), [&](Symbol s) { return limit_(s).has_value(); });
  }

  std::optional<Sym> bound(const Atom& atom, bool is_upper) const {
    if (!varies(Sym(&atom))) return Sym(&atom);
    if (atom.symbol) {
      if ((*atom.symbol)->definition) return std::nullopt;
      return is_upper ? limit_(*atom.symbol) : Sym(0);
    }
    const std::optional<Sym> left = bound(atom.left, is_upper), right = bound(atom.right, is_upper);
    if (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax) {
      const bool is_min = atom.kind == Atom::Kind::kMin;
      if (left && right) return is_min ? min(*left, *right) : max(*left, *right);
      if (is_min != is_upper) return std::nullopt;
      return left ? left : right;
    }
    if (!known_le(0, atom.right)) return std::nullopt;
    if (atom.kind == Atom::Kind::kMod) return is_upper ? right : Sym(0);
    if (left && !varies(atom.right)) return floor_div(*left, atom.right);
    if (!known_le(0, atom.left)) return std::nullopt;
    return is_upper ? left : Sym(0);
  }

  const std::function<std::optional<Sym>(Symbol)>& limit_;
};

Sym extremum(Atom::Kind kind, Sym a, Sym b) {
  if (known_le(a, b)) return kind == Atom::Kind::kMin ? a : b;
  if (known_le(b, a)) return kind == Atom::Kind::kMin ? b : a;
  if (a.constant() || (!b.constant() && b.id() < a.id())) std::swap(a, b);
  return Sym(make_atom(kind, a, b));
}

}  // namespace

Range range_of(const Atom& atom) {
  if (atom.symbol) return (*atom.symbol)->range;
  const Range left = atom.left.range(), right = atom.right.range();
  if (atom.kind == Atom::Kind::kFloorDiv) return quotient_range(left, right);
  if (atom.kind == Atom::Kind::kMin) {
    return {std::min(left.min, right.min), std::min(left.max, right.max)};
  }
  if (atom.kind == Atom::Kind::kMax) {
    return {std::max(left.min, right.min), std::max(left.max, right.max)};
  }
  if (right.min < 0) return {};
  const std::int64_t below_divisor = is_infinite(right.max) ? kInfinity : right.max - 1;
  return {0, left.min >= 0 ? std::min(left.max, below_divisor) : below_divisor};
}

Range range_of(const std::vector<Term>& terms) {
  Range sum{0, 0};
  for (const Term& term : terms) {
    const std::int64_t coefficient = std::max(term.coefficient, -kInfinity);
    Range product{coefficient, coefficient};
    for (const Atom* atom : term.factors) product = multiply(product, range_of(*atom));
    sum = {saturating_add(sum.min, product.min, -kInfinity),
           saturating_add(sum.max, product.max, kInfinity)};
  }
  return sum;
}

bool known_le(Sym a, Sym b) {
  if (a.constant() && b.constant()) return *a.constant() <= *b.constant();
  if (a == b || a.range().max <= b.range().min) return true;
  // PyTorch writes "to the end" as the greatest int64, which a difference could overflow.
  const auto is_huge = [](Sym value) {
    return value.constant() && (value.hint() > kInfinity / 2 || value.hint() < -kInfinity / 2);
  };
  if (is_huge(a) || is_huge(b)) return a.range().max <= -kInfinity;
  return is_nonnegative(add_terms(b, -a));
}

Sym min(Sym a, Sym b) { return extremum(Atom::Kind::kMin, a, b); }
Sym max(Sym a, Sym b) { return extremum(Atom::Kind::kMax, a, b); }

std::optional<Sym> upper_bound(Sym value, const std::function<std::optional<Sym>(Symbol)>& limit) {
  return Bounder(limit).bound(value, true);
}

}  // namespace ingot::compiler
