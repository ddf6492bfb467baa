// Where in a method's arguments each symbol of its signature gets its value.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/signature.h"

namespace ingot::compiler {

/// The port's name with its indices in brackets, as in "batch.pair[0]".
std::string python_path(const Port& port);

/// A number that the caller chooses: one size of a tensor, or a scalar argument.
struct InputNumber {
  static constexpr int kScalar = -1;
  int port = 0;
  int dimension = kScalar;
  Expr expected;  ///< In terms of the symbols.
  bool operator==(const InputNumber&) const = default;
};

/// The sizes of a tensor, or the value of a scalar. `number` is the port's among the inputs.
std::vector<InputNumber> numbers_of(const Port& port, int number);

/// The number `source` is scale * symbol + shift.
struct InputSymbol {
  Symbol symbol;
  InputNumber source;
  std::int64_t scale = 1, shift = 0;

  bool is_plain() const { return scale == 1 && shift == 0; }
};

class InputSymbols {
 public:
  explicit InputSymbols(const Signature& signature);

  /// Both are in the order of the arguments.
  const std::vector<InputNumber>& numbers() const { return numbers_; }
  const std::vector<InputSymbol>& symbols() const { return symbols_; }

  /// Null if the inputs do not determine `symbol`.
  const InputSymbol* find(Symbol symbol) const;
  /// The symbol whose source is `number`, or null.
  const InputSymbol* determined_by(const InputNumber& number) const;
  /// Whether `value` follows from the inputs' sizes and scalars alone.
  bool determine(Expr value) const;
  /// The values that the symbol's source may have.
  Range source_range(const InputSymbol& symbol) const;

  /// That of its `Dim`, or empty.
  std::string name_of(const InputNumber& number) const;
  /// As the user would write it in Python: "x.shape[1]", "x.shape[1] // 2 <= y.shape[0]".
  std::string describe(const InputNumber& number) const;
  std::string describe(Expr value) const;

 private:
  const Signature& signature_;
  std::vector<InputNumber> numbers_;
  std::vector<InputSymbol> symbols_;
  Substitution in_users_terms_;
};

}  // namespace ingot::compiler
