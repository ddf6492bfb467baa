// Appends nodes to a method as it is imported.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/symbol_table.h"
#include "compiler/ir/model.h"

namespace ingot::compiler {

class Emitter {
 public:
  Emitter(Model& model, Method& method, SymbolTable& symbols)
      : model(model), symbols(symbols), graph(&method.graph), method_(method) {}

  /// Row-major, and with a number added to its name if another value has that.
  Value* make_value(const std::string& name, TensorType type);

  /// The arguments are bound to the operator's schema, if there is one.
  void emit(const std::string& op, std::vector<NamedArgument> arguments,
            std::vector<Value*> results);
  /// For an operator that has one result, which is not in the archive.
  Value* emit_tensor(const std::string& op, std::vector<NamedArgument> arguments, TensorType type);
  /// A tensor as it is, and a scalar as a tensor without dimensions.
  Value* to_tensor(const Argument& value);

  /// A guard if the inputs decide it, otherwise an assertion. Dropped if it is known to hold.
  void require(Expr condition, const std::string& message);
  /// Has `require` drop the assertion that `size` is at least 2, which only tracing assumed.
  void waive_minimum(Expr size);

  Model& model;
  SymbolTable& symbols;
  Graph* graph;  ///< Where nodes go.
  Origin origin;
  std::optional<DType> autocast;  ///< The type of the autocast region that we are in, if any.

 private:
  void require_range(Symbol symbol, bool is_size);

  Method& method_;
  std::map<std::string, int> name_counts_;
  std::vector<Expr> waived_;
};

/// These refuse an argument of any other kind.
Value* as_tensor(const Argument& value);
Expr as_scalar(const Argument& value);
std::int64_t as_constant(const Argument& value);

/// Leaves out one that always holds or is there already.
void add_guard(Signature& signature, Guard guard);

}  // namespace ingot::compiler
