// The members of the struct in which one call keeps the values of its symbols.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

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

  /// The names of the symbols that a tile binds. They are local, since threads run tiles at once.
  const std::vector<std::string>& local_names() const { return local_names_; }
  bool is_local(Symbol symbol) const { return locals_.contains(symbol); }

  /// Those that may not fit a 32-bit Index, since they are values and not the sizes of tensors.
  const SymbolSet& wide() const { return wide_; }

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
  void note_if_wide(Symbol symbol);

  /// `names` has those of the tiles around these.
  void add_locals(const Tiles& tiles, NameScope names);

  NameScope names_;
  SymbolSet wide_;
  std::map<Symbol, std::string> members_, locals_;
  std::vector<std::string> local_names_;
  std::string declarations_;
};

}  // namespace ingot::compiler
