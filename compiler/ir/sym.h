// Symbolic integers: sizes, strides, indices and offsets, kept as canonical polynomials.
//
// Symbols and polynomials are interned for the life of the process, so they are copied and compared
// as pointers. Nothing here is thread-safe.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace ingot::compiler {

struct ExprNode;
struct Polynomial;
struct SymbolInfo;
class Sym;

/// Inclusive bounds. The extreme values stand for "unbounded".
struct Range {
  static constexpr std::int64_t kInfinity = std::numeric_limits<std::int64_t>::max();
  std::int64_t min = -kInfinity;
  std::int64_t max = kInfinity;
};

class Symbol {
 public:
  /// A new value that is fixed for a call, or from a Bind step on. `hint` is a typical value.
  static Symbol size(std::string name, Range range, std::int64_t hint);
  /// A new loop variable over [0, extent).
  static Symbol axis(Sym extent);
  /// A new count of the iterations of a Repeat step.
  static Symbol counter(std::string name);

  explicit Symbol(const SymbolInfo* info) : info_(info) {}
  const SymbolInfo* operator->() const { return info_; }
  bool operator==(const Symbol&) const = default;
  /// Orders by creation, so that output does not depend on addresses.
  bool operator<(const Symbol& other) const;

 private:
  const SymbolInfo* info_;
};

/// Sorted, without repeats.
using SymbolSet = std::vector<Symbol>;
void merge_into(SymbolSet& into, const SymbolSet& from);
bool contains(const SymbolSet& set, Symbol symbol);

struct Atom;

/// `coefficient` times the product of `factors`, which may be none.
struct Term {
  std::int64_t coefficient;
  std::vector<const Atom*> factors;
  bool operator==(const Term&) const = default;
};

class Sym {
 public:
  Sym(std::int64_t value = 0);  // NOLINT(google-explicit-constructor)
  /// Keeps a literal 0 from being taken for a null pointer.
  template <std::same_as<int> Int>
  Sym(Int value) : Sym(std::int64_t{value}) {}  // NOLINT(google-explicit-constructor)
  Sym(Symbol symbol);                           // NOLINT(google-explicit-constructor)
  explicit Sym(const Atom* atom);
  /// The sum of `terms`, in any order.
  explicit Sym(std::vector<Term> terms);

  /// The constant term, if any, is last. Zero has no terms.
  const std::vector<Term>& terms() const;
  std::optional<std::int64_t> constant() const;
  std::optional<Symbol> symbol() const;
  /// The symbols that the value depends on, looking through those with a definition.
  const SymbolSet& symbols() const;
  bool depends_on(Symbol symbol) const { return contains(symbols(), symbol); }
  Range range() const;
  /// The value when every symbol takes its hint. For cost decisions only.
  std::int64_t hint() const;
  /// The terms and factors of the formula as it would be written out, up to 2^40.
  std::int64_t complexity() const;
  /// Unique to this polynomial, and increasing in order of creation.
  std::int64_t id() const;

  /// Identity of form. Different forms may still be equal at run time.
  bool operator==(const Sym&) const = default;

 private:
  const Polynomial* polynomial_;
};

struct SymbolInfo {
  std::int64_t id;
  std::string name;
  Range range;
  std::int64_t hint;
  /// If set, the symbol is in [0, extent).
  std::optional<Sym> extent;
  /// If set, the symbol stands for this int64 expression: see `as_index` in expr.h.
  const ExprNode* definition = nullptr;
  /// What `definition` depends on.
  SymbolSet dependencies;
};

/// Makes a symbol from all of `info` but its id.
Symbol make_symbol(SymbolInfo info);

/// A factor that the polynomial form cannot take apart.
struct Atom {
  enum class Kind : std::uint8_t { kSymbol, kFloorDiv, kMod, kMin, kMax };
  Kind kind;
  std::optional<Symbol> symbol;  ///< For kSymbol.
  Sym left, right;               ///< For the others.
  std::int64_t id;
};

Sym operator+(Sym a, Sym b);
Sym operator-(Sym a, Sym b);
Sym operator-(Sym a);
Sym operator*(Sym a, Sym b);
inline Sym& operator+=(Sym& a, Sym b) { return a = a + b; }
inline Sym& operator*=(Sym& a, Sym b) { return a = a * b; }
/// Python's `//` and `%`.
Sym floor_div(Sym a, Sym b);
Sym mod(Sym a, Sym b);
Sym ceil_div(Sym a, Sym b);
Sym min(Sym a, Sym b);
Sym max(Sym a, Sym b);
/// a / b, if b is one term that divides every term of a, or a is a multiple of b by one term.
std::optional<Sym> divide_exactly(Sym a, Sym b);

/// True only if a <= b for all values of the symbols. False means "not proved".
bool known_le(Sym a, Sym b);
inline bool known_lt(Sym a, Sym b) { return known_le(a + 1, b); }

/// Replaces all symbols at once. It does not look into definitions: see `substitute` in expr.h.
Sym replace_symbols(Sym value, const std::function<Sym(Symbol)>& replacement);

/// The c for which value = c * symbol + (something free of symbol), if there is one.
std::optional<Sym> stride_along(Sym value, Symbol symbol);

/// An expression that is never below `value`, with each symbol for which `limit` has an answer
/// replaced. Such symbols must not be negative. Empty where the form gives no bound.
std::optional<Sym> upper_bound(Sym value, const std::function<std::optional<Sym>(Symbol)>& limit);

/// In Python's notation.
std::string to_string(Sym value);

}  // namespace ingot::compiler
