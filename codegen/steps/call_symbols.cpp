#include "codegen/steps/call_symbols.h"

#include <fmt/format.h>

#include <set>

#include "codegen/text/code.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// The members of ingot::Frame, those that the templates add to it, and names in use around it.
NameScope frame_members() {
  return {"Call",
          "Frame",
          "Index",
          "allocate",
          "arena",
          "attach",
          "check_sizes",
          "context",
          "fail",
          "fail_in_kernel",
          "failure",
          "heap",
          "heap_slots",
          "input",
          "input_table",
          "inputs",
          "kernels",
          "narrow",
          "output",
          "sizes",
          "state",
          "use",
          "weight",
          "call",
          "checked",
          "interrupt",
          "is_interrupted",
          "undo_log",
          "at"};
}

}  // namespace

CallSymbols::CallSymbols(const Function& function, const MemoryPlan& memory,
                         const InputSymbols& inputs)
    : names_(frame_members()) {
  for (const InputSymbol& input : inputs.symbols()) {
    add(input.symbol, input.symbol->name, input.source.expected.dtype());
    if (input.source.dimension == InputNumber::kScalar) note_if_wide(input.symbol);
  }
  for (const auto& [symbol, value] : memory.derived) add(symbol, symbol->name, DType::kInt64);
  for_each_step(function.steps, [&](const Step& step) {
    const auto* tiles = std::get_if<Tiles>(&step.action);
    if (tiles && !is_local(tiles->tile)) add_locals(*tiles, {"call", "context", "tile"});
    for (const Symbol size : sizes_bound_by(step)) add(size, size->name, DType::kInt64);
    if (const auto* bind = std::get_if<Bind>(&step.action)) {
      add(bind->symbol, bind->symbol->name, bind->value.dtype());
      if (!bind->upper_bound || !bind->value->reads_memory) note_if_wide(bind->symbol);
    } else if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
      add(repeat->counter, "iteration", DType::kInt64);
    }
  });
}

void CallSymbols::add_locals(const Tiles& tiles, NameScope names) {
  const auto add_local = [&](Symbol symbol) {
    local_names_.push_back(locals_[symbol] = names.claim(symbol->name));
  };
  add_local(tiles.tile);
  for (const Step& step : tiles.body) {
    if (const auto* bind = std::get_if<Bind>(&step.action)) add_local(bind->symbol);
  }
  for (const Step& step : tiles.body) {
    if (const auto* inner = std::get_if<Tiles>(&step.action)) add_locals(*inner, names);
  }
}

void CallSymbols::note_if_wide(Symbol symbol) {
  if (!is_local(symbol) && !fits_32_bits(symbol->range)) merge_into(wide_, {symbol});
}

void CallSymbols::add(Symbol symbol, std::string_view name, DType dtype) {
  if (members_.contains(symbol) || is_local(symbol)) return;
  members_[symbol] = names_.claim(name);
  declarations_ +=
      fmt::format("{} {} = 0;\n", is_floating(dtype) ? "double" : "std::int64_t", members_[symbol]);
}

std::string CallSymbols::spell(Symbol symbol) const {
  if (is_local(symbol)) return locals_.at(symbol);
  const auto found = members_.find(symbol);
  if (found == members_.end()) internal_error(fmt::format("nothing binds {}", symbol->name));
  return "call." + found->second;
}

std::string CallSymbols::spell(Sym value) const {
  return cpp_expression(value, {.symbol = [&](Symbol symbol) { return spell(symbol); }});
}

std::string CallSymbols::spell(Expr value) const {
  return cpp_expression(value, {.symbol = [&](Symbol symbol) { return spell(symbol); }});
}

std::string CallSymbols::spell_checked(Sym value) const {
  // A symbol with a definition is spelled in full inside the parentheses, as a plain integer.
  const auto checked_symbol = [&](Symbol symbol) {
    return call("checked", {{spell(Sym(symbol))}});
  };
  return index_code(value, checked_symbol).text;
}

std::string CallSymbols::assign_checked(std::span<const std::pair<Symbol, Sym>> values) const {
  std::string text;
  std::set<Symbol> declared;
  const auto local = [&](Symbol symbol) {
    if (symbol->definition) return Code{spell_checked(symbol)};
    if (declared.insert(symbol).second) {
      text += fmt::format("const auto {} = {};\n", members_.at(symbol), spell_checked(symbol));
    }
    return Code{members_.at(symbol)};
  };
  for (const auto& [symbol, value] : values) {
    const Code code = index_code(value, local);
    text += fmt::format("{} = call.narrow({});\n", spell(symbol), code.text);
  }
  return text;
}

}  // namespace ingot::compiler
