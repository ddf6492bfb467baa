// The members of the struct in which one call keeps the values of its symbols.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>

#include "codegen/interface/input_symbols.h"
#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {

class CallSymbols {
 public:
  CallSymbols(const Function& function, const MemoryPlan& memory, const InputSymbols& inputs);

  /// One line for each member.
  const std::string& declarations() const { return declarations_; }

  /// As in "call.x_dim0".
  std::string spell(Symbol symbol) const;
  /// Neither may read a buffer.
  std::string spell(Sym value) const;
  std::string spell(Expr value) const;
  /// As an ingot::CheckedIndex, unless it is a constant.
  std::string spell_checked(Sym value) const;
  /// The body of a function that computes these symbols in order, and records any overflow.
  std::string assign_checked(std::span<const std::pair<Symbol, Sym>> values) const;

 private:
  void add(Symbol symbol, std::string_view name, DType dtype);

  NameScope names_;
  std::map<Symbol, std::string> members_;
  std::string declarations_;
};

}  // namespace ingot::compiler
