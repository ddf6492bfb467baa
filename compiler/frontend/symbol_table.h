// What the symbols of one exported program, such as s31 and u0, stand for.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/frontend/exported.h"
#include "compiler/frontend/python_syntax.h"

namespace ingot::compiler {

class SymbolTable {
 public:
  using Bindings = std::map<std::string, Expr>;

  /// A size or scalar of the inputs, and a readable name for a symbol that is all of it.
  struct InputSize {
    const exported::Scalar* size;
    std::string name;
  };

  explicit SymbolTable(const std::map<std::string, Range>& ranges) : ranges_(ranges) {}

  /// Returns the symbols that the inputs determine.
  std::vector<Symbol> declare_inputs(const std::vector<InputSize>& sizes);

  /// No expression if it has a symbol that is not yet bound.
  Expr find(const exported::Scalar& scalar);
  /// Symbols that are not yet bound are new ones, which the present node's result determines.
  Sym result_size(const exported::Scalar& size);
  /// A new symbol for a node's scalar result, as an int64 or a float64.
  Expr result_scalar(const exported::Scalar& scalar);
  /// A stride or offset. It may have symbols that nothing determines, since the layout is ours.
  Sym layout(const exported::Scalar& stride);
  bool depends_on_layout(Expr value) const;

  /// Binds the one unbound symbol of `recorded`, if there is one, so that it equals `actual`.
  void unify(const exported::Scalar& recorded, Expr actual);
  /// If `size` is an unbound symbol whose recorded lower bound is 2, makes that 0 and returns true.
  bool allow_zero(const exported::Scalar& size);

  /// The symbols that results have introduced since the last call.
  std::vector<Symbol> take_introduced() { return std::exchange(introduced_, {}); }
  /// A subgraph's own symbols are forgotten by restoring the bindings from before it.
  const Bindings& bindings() const { return bindings_; }
  void restore(Bindings bindings) { bindings_ = std::move(bindings); }

 private:
  struct Parsed {
    Syntax syntax;
    std::vector<std::string> symbols;
  };

  /// slope * symbol + intercept
  struct Line {
    std::string symbol;
    std::int64_t slope;
    Sym intercept;
  };

  const Parsed& parsed(const std::string& expression);
  std::vector<std::string> unbound_in(const exported::Scalar& scalar);
  Expr evaluate(const std::string& expression);
  std::optional<Line> line_of(const exported::Scalar& scalar);
  Range range_of(const std::string& name) const;
  Symbol make_unique_symbol(const std::string& name, Range range, std::int64_t hint);
  Expr introduce(const std::string& name, Range range, bool is_real);

  std::map<std::string, Range> ranges_;
  std::map<std::string, Parsed> parsed_;
  Bindings bindings_;
  std::set<std::string> taken_names_;
  std::vector<Symbol> introduced_;
  SymbolSet layout_symbols_;
};

/// Tracing takes every dynamic size to be at least 2 and records that, but PyTorch enforces only
/// greater lower bounds, so users expect sizes 0 and 1 to work.
Range enforced_range(Range recorded);

}  // namespace ingot::compiler
