#include "compiler/frontend/emitter.h"

#include <algorithm>

#include "compiler/frontend/arguments.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {

Value* as_tensor(const Argument& value) {
  require_well_formed(std::holds_alternative<Value*>(value), "a tensor is expected");
  return std::get<Value*>(value);
}

Expr as_scalar(const Argument& value) {
  require_well_formed(std::holds_alternative<Expr>(value), "a scalar is expected");
  return std::get<Expr>(value);
}

std::int64_t as_constant(const Argument& value) {
  const std::optional<std::int64_t> number = integer_value(as_scalar(value));
  require_well_formed(number.has_value(), "a constant is expected");
  return *number;
}

void add_guard(Signature& signature, Guard guard) {
  const bool is_new = std::ranges::count(signature.guards, guard.condition, &Guard::condition) == 0;
  if (is_new && !is_true(guard.condition)) signature.guards.push_back(std::move(guard));
}

Value* Emitter::make_value(const std::string& name, TensorType type) {
  const int earlier = name_counts_[name]++;
  return model.store.make_value(earlier == 0 ? name : fmt::format("{}.{}", name, earlier),
                                std::move(type));
}

void Emitter::emit(const std::string& op, std::vector<NamedArgument> arguments,
                   std::vector<Value*> results) {
  if (const Schema* schema = find_schema(op)) {
    arguments = bind_arguments(*schema, std::move(arguments));
    if (schema->returns.empty()) results.clear();
    const bool returns_list =
        std::ranges::any_of(schema->returns, [](const Return& r) { return r.type.is_list; });
    if (!returns_list && results.size() != schema->returns.size()) {
      refuse("{} results are recorded for {}", results.size(), schema->text);
    }
  }
  graph->nodes.push_back(model.store.make_node(op, std::move(arguments), results, origin));

  for (const Symbol symbol : symbols.take_introduced()) {
    const auto is_scalar = [symbol](const Value* result) {
      return result != nullptr && result->scalar == integer(symbol);
    };
    require_range(symbol, std::ranges::none_of(results, is_scalar));
  }
}

Value* Emitter::emit_tensor(const std::string& op, std::vector<NamedArgument> arguments,
                            TensorType type) {
  const std::size_t start = op.find('.') + 1;
  Value* result = make_value(op.substr(start, op.rfind('.') - start) + ".0", std::move(type));
  emit(op, std::move(arguments), {result});
  return result;
}

Value* Emitter::to_tensor(const Argument& value) {
  const auto* scalar = std::get_if<Expr>(&value);
  if (scalar == nullptr) return as_tensor(value);
  return emit_tensor("aten.scalar_tensor.default", {{"s", *scalar}, {"dtype", scalar->dtype()}},
                     {scalar->dtype(), {}});
}

/// A symbol's range comes from the archive's assertions, and folds those very assertions away. So
/// the range is asserted here, of a stand-in about which nothing is known.
void Emitter::require_range(Symbol symbol, bool is_size) {
  const Range range = symbol->range;
  const Sym unknown = make_symbol(
      {.hint = symbol->hint, .definition = integer(symbol).node(), .dependencies = {symbol}});
  const char* subject = is_size ? "a size that depends on data" : "a tensor's item";
  if (range.min > (is_size ? 0 : -Range::kInfinity)) {
    require(less_equal(range.min, unknown),
            fmt::format("{} must be at least {}", subject, range.min));
  }
  if (range.max < Range::kInfinity) {
    require(less_equal(unknown, range.max),
            fmt::format("{} must be at most {}", subject, range.max));
  }
}

void Emitter::require(Expr condition, const std::string& message) {
  if (is_true(condition) || symbols.depends_on_layout(condition)) return;
  if (std::ranges::count(waived_, condition) > 0) return;
  const auto is_input = [this](Symbol symbol) {
    return std::ranges::count(method_.signature.symbols, symbol) > 0;
  };
  // An assertion in a branch binds only the calls that take it.
  if (graph == &method_.graph && std::ranges::all_of(condition->symbols, is_input)) {
    const std::string place = to_string(origin);
    add_guard(method_.signature, {condition, place.empty() ? "" : "asserted at " + place});
  } else {
    emit("aten._assert_scalar.default", {{"self", condition}, {"assert_msg", message}}, {});
  }
}

void Emitter::waive_minimum(Expr size) { waived_.push_back(call_python("ge", {size, integer(2)})); }

}  // namespace ingot::compiler
