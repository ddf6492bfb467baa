#include "codegen/steps/step_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/kernels/fault_origin.h"
#include "codegen/steps/libtorch_printer.h"
#include "codegen/steps/user_kernel_printer.h"
#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

/// A branch or a loop body of more steps gets a function of its own.
constexpr std::size_t kMaxNestedSteps = 4;

/// The buffer's name as seen from inside `module`.
std::string pointer_name(const Buffer& buffer, const std::string& module) {
  std::string name = plain_name(buffer);
  if (name.starts_with(module + '.')) name.erase(0, module.size() + 1);
  if (name.empty()) return buffer.storage == Storage::kOutput ? "output" : "tensor";
  // That is how functions start.
  if (identifier_for(name).starts_with("run_")) return "tensor_" + name;
  if (name.front() < '0' || name.front() > '9') return name;
  return (buffer.storage == Storage::kOutput ? "output" : "module") + name;
}

bool is_bare_binding(const Step& step) {
  return std::holds_alternative<Bind>(step.action) && describe_step(step).empty();
}

}  // namespace

StepPrinter::StepPrinter(const StepsToPrint& method) : method_(method) {
  std::vector<const Step*> numbered;
  for_each_step(method.steps, [&](const Step& step) { numbered.push_back(&step); });
  // The order of the program's buffers does not depend on addresses, as that of placements does.
  for (const Buffer& buffer : method.program.buffers) {
    const Placement* placement = method.addresses.heap_placement(&buffer);
    if (placement != nullptr) allocations_[numbered.at(placement->first)].push_back(&buffer);
  }
}

StepFunctions StepPrinter::print() {
  if (method_.steps.empty()) return {};
  result_.entry = function_names_.claim("run_steps");
  result_.can_fail = define_function(result_.entry, outline_of(method_.steps));
  return result_;
}

bool StepPrinter::define_function(const std::string& name, const Outline& section) {
  NameScope locals = {"Index", "call", "checked", "context", "tile"};
  for (const std::string& local : method_.symbols.local_names()) locals.reserve(local);
  Scope scope = {&locals, section.module};
  for (std::size_t index = 0; index < section.entries.size(); ++index) {
    const Outline& entry = section.entries[index];
    if (entry.step != nullptr) {
      print_step(*entry.step, scope);
    } else {
      if (index > 0 && section.entries[index - 1].step != nullptr) scope.text += '\n';
      call_function(entry, scope);
    }
  }
  if (scope.can_fail) scope.text += "return true;\n";
  result_.definitions += fmt::format("{}{} {}(Call& call) {{\n{}}}\n\n",
                                     name == result_.entry ? "" : "[[gnu::noinline]] ",
                                     scope.can_fail ? "bool" : "void", name, indented(scope.text));
  return scope.can_fail;
}

void StepPrinter::call_function(const Outline& section, Scope& scope) {
  const std::string name =
      function_names_.claim("run_" + (section.module.empty() ? "part" : section.module));
  const bool can_fail = define_function(name, section);
  scope.text += can_fail ? fmt::format("if (!{}(call)) return false;\n", name) : name + "(call);\n";
  scope.can_fail |= can_fail;
}

void StepPrinter::print_block(const Steps& steps, Scope& scope) {
  std::size_t count = 0;
  for_each_step(steps, [&](const Step&) { ++count; });
  if (count <= kMaxNestedSteps) {
    for (const Step& step : steps) print_step(step, scope);
  } else {
    call_function(outline_of(steps), scope);
  }
}

void StepPrinter::print_step(const Step& step, Scope& scope) {
  if (!scope.text.empty() && !is_bare_binding(step)) scope.text += '\n';
  if (const std::string comment = describe_step(step); !comment.empty()) {
    scope.text += "// " + comment + '\n';
  }
  if (method_.announces_steps) {
    if (scope.is_branch) scope.text += "if (call.context.threads() == 1) ";
    scope.text += fmt::format("ingot_step_observer({});\n", printed_steps_++);
  }
  if (method_.guards.contains(&step)) scope.text += method_.guards.at(&step);
  if (sizes_bound_by(step).empty()) allocate_buffers(step, scope);
  perform(step, scope);
}

void StepPrinter::allocate_buffers(const Step& step, Scope& scope) {
  for (const Buffer* buffer : allocations_[&step]) {
    if (!is_allocated_by_kernel(buffer, step)) allocate(buffer, step, scope);
  }
  if (blocks_of(step).empty() || std::holds_alternative<Tiles>(step.action)) {
    // The step that the plan allocates a buffer before may be in the other side of a branch.
    for (const Buffer* buffer : accesses_of(step).writes) {
      if (method_.addresses.heap_placement(buffer) && !allocated_.contains(buffer) &&
          !is_allocated_by_kernel(buffer, step))
        allocate(buffer, step, scope);
    }
  }
}

void StepPrinter::allocate(const Buffer* buffer, const Step& step, Scope& scope) {
  fail_if("!" + allocation_of(buffer, step), "false", scope);
}

std::string StepPrinter::allocation_of(const Buffer* buffer, const Step& step) {
  const Placement& placement = *method_.addresses.heap_placement(buffer);
  allocated_.insert(buffer);
  return fmt::format("call.allocate({}, {}, {})", method_.symbols.spell(placement.offset),
                     method_.symbols.spell_checked(placement.bytes), origin_of(step));
}

std::vector<std::string> StepPrinter::arguments_of(const KernelFunction& kernel,
                                                   const std::map<const Buffer*, Sym>& starts,
                                                   Scope& scope) {
  std::vector<std::string> arguments;
  for (const auto& argument : kernel.arguments) {
    const auto* buffer = std::get_if<Buffer*>(&argument);
    arguments.push_back(buffer ? pointer_to(*buffer, scope)
                               : method_.symbols.spell(std::get<Symbol>(argument)));
    if (buffer && starts.contains(*buffer))
      arguments.back() =
          fmt::format("&{}[{}]", arguments.back(), method_.symbols.spell(starts.at(*buffer)));
  }
  return arguments;
}

void StepPrinter::call_with_context(const std::string& name, const KernelFunction& kernel,
                                    const std::map<const Buffer*, Sym>& starts, const Step& step,
                                    Scope& scope) {
  std::vector<std::string> arguments = arguments_of(kernel, starts, scope);
  arguments.insert(arguments.begin(), scope.is_branch ? "context" : "call.context");
  scope.text += fmt::format("{}({});\n", name, fmt::join(arguments, ", "));
  if (kernel.can_fault && scope.is_tile) {
    scope.text +=
        return_if("context.fault()", "context.blame(" + cpp_string(fault_origin(step)) + ")");
    scope.can_fail = true;
  } else if (kernel.can_fault) {
    fail_if("call.context.fault()", "call.fail_in_kernel(" + cpp_string(fault_origin(step)) + ")",
            scope);
  }
}

void StepPrinter::perform(const Step& step, Scope& scope) {
  std::visit([&](const auto& action) { print_action(action, step, scope); }, step.action);
}

void StepPrinter::print_action(const LibtorchCall& call, const Step& step, Scope& scope) {
  // Pointers are declared first, so that the block's own names avoid theirs.
  for (const Pointer* pointer : pointers_of(step)) pointer_to(pointer->buffer, scope);
  for (const Buffer* buffer : accesses_of(step).reads) pointer_to(buffer, scope);
  NameScope locals = *scope.names;
  const std::string guard = locals.claim("inference");
  const LibtorchStatements statements = print_libtorch_call(call, spelling_in(scope), locals);
  // Results whose sizes depend on data get their memory once the operator has returned.
  Scope block = scope.nested();
  if (!call.sizes.empty()) allocate_buffers(step, block);
  scope.text += fmt::format(
      "try {{\n  const ingot::libtorch::Inference {};\n{}"
      "}} catch (const std::exception& error) {{\n"
      "  return ingot::libtorch::fail(call, error, {});\n}}\n",
      guard, indented(statements.invocation + block.text + statements.stores), origin_of(step));
  scope.can_fail = true;
}

void StepPrinter::print_action(const UserKernelCall& call, const Step& step, Scope& scope) {
  if (!call.sizes.empty()) allocate_buffers(step, scope);
  const UserKernelStatements statements =
      print_user_kernel_call(step, spelling_in(scope), *scope.names,
                             [&](const Buffer* buffer) { return allocation_of(buffer, step); });
  scope.text += statements.text;
  scope.can_fail |= statements.can_fail;
}

void StepPrinter::print_action(const Copy& copy, const Step& /*step*/, Scope& scope) {
  const std::string from = pointer_to(copy.from, scope);
  const std::string to = pointer_to(copy.to, scope);
  scope.text += fmt::format("{}({}, {}, {});\n", copy_function(), to, from,
                            method_.symbols.spell(copy.from->bytes()));
}

void StepPrinter::print_action(const Save& save, const Step& /*step*/, Scope& scope) {
  std::vector<std::string> arguments = {pointer_to(save.target.buffer, scope),
                                        pointer_to(save.copy.buffer, scope),
                                        method_.symbols.spell(save.length)};
  if (save.starts) {
    arguments.push_back(pointer_to(save.starts->buffer, scope));
    arguments.push_back(method_.symbols.spell(save.runs));
  }
  scope.text += fmt::format("call.undo_log.save({});\n", fmt::join(arguments, ", "));
  ++result_.saves;
}

void StepPrinter::print_action(const Bind& bind, const Step& /*step*/, Scope& scope) {
  const std::string value = spell(bind.value, scope);
  scope.text +=
      fmt::format("{}{} = {};\n", method_.symbols.is_local(bind.symbol) ? "const Index " : "",
                  method_.symbols.spell(bind.symbol), value);
}

void StepPrinter::print_action(const Require& require, const Step& step, Scope& scope) {
  fail_if(spell(~require.condition, scope),
          fmt::format("call.fail({}, {})", cpp_string(require.message), origin_of(step)), scope);
}

void StepPrinter::print_action(const Branch& branch, const Step& /*step*/, Scope& scope) {
  const std::string condition = spell(branch.condition, scope);
  scope.text += "if (" + condition + ") {\n";
  print_nested(scope, [&](Scope& inner) { print_block(branch.if_true, inner); });
  if (!branch.if_false.empty()) {
    scope.text += "} else {\n";
    print_nested(scope, [&](Scope& inner) { print_block(branch.if_false, inner); });
  }
  scope.text += "}\n";
}

void StepPrinter::print_action(const Repeat& repeat, const Step& step, Scope& scope) {
  const bool is_plain = repeat.test.empty() && !repeat.condition->reads_memory;
  const std::string condition = is_plain ? " " + spell(repeat.condition, scope) : "";
  scope.text += fmt::format("for ({0} = 0;{1}; ++{0}) {{\n", method_.symbols.spell(repeat.counter),
                            condition);
  print_nested(scope, [&](Scope& inner) {
    allocated_.clear();  // An iteration may bind a size anew.
    if (!is_plain) {
      print_block(repeat.test, inner);
      const std::string is_done = spell(~repeat.condition, inner);
      inner.text += "if (" + is_done + ") break;\n";
    }
    if (repeat.is_open_ended)
      fail_if("call.is_interrupted(" + origin_of(step) + ")", "false", inner);
    print_block(repeat.body, inner);
  });
  scope.text += "}\n";
}

void StepPrinter::print_action(const SideBySide& side_by_side, const Step& /*step*/, Scope& scope) {
  scope.text += "ingot::side_by_side(call.context";
  for (const Steps& branch : side_by_side.branches) {
    scope.text += ", [&](ingot::Context& context) {\n";
    print_nested(scope, [&](Scope& inner) {
      inner.is_branch = true;
      for (const Step& step : branch) print_step(step, inner);
    });
    scope.text += "}";
  }
  scope.text += ");\n";
}

void StepPrinter::print_action(const Tiles& tiles, const Step& step, Scope& scope) {
  const std::string number = method_.symbols.spell(tiles.tile);
  const std::string count = method_.symbols.spell(tiles.count);
  if (!tiles.is_threaded()) {
    scope.text += fmt::format("for (Index {0} = 0; {0} < {1}; ++{0}) {{\n", number, count);
    print_nested(scope, [&](Scope& inner) { print_tile(tiles, inner); });
    scope.text += "}\n";
    return;
  }
  method_.kernels.add_header("ingot/cpu/tiles.h");
  scope.text += fmt::format(
      "ingot::for_each_tile{}(call.context, {}, [&](ingot::Context& context, const ingot::Tile& "
      "tile) {{\n",
      tiles.schedule == Tiles::Schedule::kEndInTurn ? "_in_turn" : "", count);
  bool can_fault = false;
  print_nested(scope, [&](Scope& inner) {
    inner.is_branch = inner.is_tile = true;
    inner.text += fmt::format("const Index {} = tile.number();\n", number);
    print_tile(tiles, inner);
    can_fault = inner.can_fail;
  });
  scope.text += "});\n";
  if (can_fault)
    fail_if("call.context.fault()", "call.fail_in_kernel(" + origin_of(step) + ")", scope);
}

void StepPrinter::print_tile(const Tiles& tiles, Scope& scope) {
  for (const Step& step : tiles.body) {
    if (tiles.schedule == Tiles::Schedule::kEndInTurn && &step == &tiles.body.back())
      scope.text += "tile.wait_for_turn();\n";
    print_step(step, scope);
  }
}

void StepPrinter::print_nested(Scope& scope, const std::function<void(Scope&)>& print_inside) {
  const std::set<const Buffer*> allocated_before = allocated_;
  Scope inner = scope.nested();
  print_inside(inner);
  scope.text += indented(inner.text);
  scope.can_fail |= inner.can_fail;
  allocated_ = allocated_before;
}

/// Declares the pointer if this is its first use. One to the heap is fetched for each use, since
/// an allocation moves it.
std::string StepPrinter::pointer_to(const Buffer* buffer, Scope& scope) {
  if (scope.pointers.contains(buffer)) return scope.pointers.at(buffer);
  if (method_.addresses.heap_placement(buffer) != nullptr)
    return method_.addresses.address_of(buffer);
  const std::string name = scope.names->claim(pointer_name(*buffer, scope.module));
  scope.text += fmt::format("auto* {} = {};\n", name, method_.addresses.address_of(buffer));
  return scope.pointers[buffer] = name;
}

Spelling StepPrinter::spelling_in(Scope& scope) {
  return {.symbol = [this](Symbol symbol) { return method_.symbols.spell(symbol); },
          .buffer = [this, &scope](const Buffer* buffer) { return pointer_to(buffer, scope); }};
}

std::string StepPrinter::spell(Expr value, Scope& scope) {
  return cpp_expression(value, spelling_in(scope));
}

std::string StepPrinter::origin_of(const Step& step) { return cpp_string(describe(step.origin)); }

void StepPrinter::fail_if(const std::string& condition, const std::string& result, Scope& scope) {
  scope.text += return_if(condition, result);
  scope.can_fail = true;
}

}  // namespace ingot::compiler
