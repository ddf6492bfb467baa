// The Loops and Plan IRs as text.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/ir/loops.h"
#include "compiler/ir/overloaded.h"
#include "compiler/ir/plan.h"

namespace ingot::compiler {
namespace {

std::string buffer_text(const Buffer& buffer) {
  return buffer.name + ": " + to_string(TensorType{buffer.dtype, buffer.shape});
}

std::string axis_text(Symbol axis) { return axis->name + " < " + to_string(*axis->extent); }

std::string store_text(const Store& store) {
  return fmt::format("{}[{}] = {}{}", store.buffer->name, to_string(store.offset),
                     to_string(store.value),
                     is_true(store.condition) ? "" : " if " + to_string(store.condition));
}

std::string loop_text(const Loop& loop, const std::string& indent) {
  std::vector<std::string> axes;
  for (const Axis& axis : loop.axes) {
    axes.push_back(axis_text(axis.symbol) + (axis.is_ordered ? " in order" : ""));
  }
  std::string text = axes.empty() ? "once:" : fmt::format("for {}:", fmt::join(axes, ", "));
  for (const Store& store : loop.stores) text += "\n" + indent + "  " + store_text(store);
  return text;
}

std::string step_call_text(const Call& call, const std::string& indent) {
  const Overloaded print{
      [](Pointer* to) { return fmt::format("&{}[{}]", to->buffer->name, to_string(to->offset)); },
      [](Window* window) {
        Shape sizes;
        for (const Sym* size : window->sizes()) sizes.push_back(*size);
        return to_string(sizes);
      },
      [](bool* flag) { return fmt::to_string(*flag); },
      []<typename Other>(Other* other) {
        if constexpr (std::is_enum_v<Other>) {
          return fmt::to_string(fmt::underlying(*other));
        } else {
          return to_string(*other);
        }
      }};
  std::vector<std::string> fields;
  for (const Field& field : fields_of(call.kernel))
    fields.push_back(fmt::format("{}={}", field.name, std::visit(print, field.member)));
  std::string text = fmt::format("{}({})", facts_of(call.kernel).name, fmt::join(fields, ", "));
  if (!call.epilogue) return text;
  return fmt::format("{} for {}, {}:\n{}  {}", text, axis_text(call.epilogue->row),
                     axis_text(call.epilogue->column), indent, store_text(call.epilogue->store));
}

std::string tensor_text(const DenseTensor& tensor) {
  return fmt::format("&{}[{}] as {}", tensor.pointer.buffer->name, to_string(tensor.pointer.offset),
                     to_string(tensor.shape));
}

std::string libtorch_text(const LibtorchCall& call) {
  const Overloaded print{[](std::monostate) { return std::string("None"); },
                         [](const DenseTensor& tensor) { return tensor_text(tensor); },
                         [](Expr value) { return to_string(value); },
                         [](const std::string& text) { return fmt::format("{:?}", text); },
                         [](DType dtype) { return std::string(name_of(dtype)); },
                         [](Option option) { return std::to_string(option.number); }};
  std::vector<std::string> arguments, results;
  for (const LibtorchArgument& argument : call.arguments) {
    std::vector<std::string> elements;
    for (const auto& element : argument.elements) elements.push_back(std::visit(print, element));
    arguments.push_back(
        argument.name + "=" +
        (argument.is_list() ? fmt::format("[{}]", fmt::join(elements, ", ")) : elements[0]));
  }
  for (const auto& result : call.results) results.push_back(result ? tensor_text(*result) : "_");
  return fmt::format("{}{}libtorch {}({})", fmt::join(results, ", "), results.empty() ? "" : " = ",
                     call.op, fmt::join(arguments, ", "));
}

std::string arguments_text(const std::vector<UserArgument>& arguments) {
  std::vector<std::string> parts;
  for (const UserArgument& argument : arguments) {
    const Overloaded print{
        [&](std::monostate) { return "[" + arguments_text(argument.items) + "]"; },
        [](const DenseTensor& tensor) { return tensor_text(tensor); },
        [](Expr value) { return to_string(value); },
        [](const std::string& text) { return fmt::format("{:?}", text); }};
    parts.push_back(std::visit(print, argument.value));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string steps_text(const Steps& steps, const std::string& indent);

std::string step_text(const Step& step, const std::string& indent) {
  const std::string inner = indent + "  ";
  const Overloaded print{
      [&](const Loop& loop) { return loop_text(loop, indent) + "\n"; },
      [&](const Call& call) { return step_call_text(call, indent) + "\n"; },
      [](const LibtorchCall& call) { return libtorch_text(call) + "\n"; },
      [](const UserKernelCall& call) {
        return fmt::format("user {}({})\n", call.function, arguments_text(call.arguments));
      },
      [](const Copy& copy) { return copy.to->name + " = copy of " + copy.from->name + "\n"; },
      [](const Save& save) {
        return fmt::format("{} = {} runs of {} saved from {}\n", save.copy.buffer->name,
                           to_string(save.runs), to_string(save.length), save.target.buffer->name);
      },
      [](const Bind& bind) { return bind.symbol->name + " = " + to_string(bind.value) + "\n"; },
      [](const Require& require) { return "require " + to_string(require.condition) + "\n"; },
      [&](const Branch& branch) {
        return "if " + to_string(branch.condition) + ":\n" + steps_text(branch.if_true, inner) +
               indent + "else:\n" + steps_text(branch.if_false, inner);
      },
      [&](const SideBySide& side_by_side) {
        std::string text;
        for (const Steps& branch : side_by_side.branches)
          text +=
              (text.empty() ? "side by side:\n" : indent + "beside:\n") + steps_text(branch, inner);
        return text;
      },
      [&](const Tiles& tiles) {
        constexpr std::string_view kSchedules[] = {"one by one", "at once", "ending in turn"};
        return fmt::format("for {} < {}, {}:\n{}", tiles.tile->name, to_string(tiles.count),
                           kSchedules[static_cast<int>(tiles.schedule)],
                           steps_text(tiles.body, inner));
      },
      [&](const Repeat& repeat) {
        return "repeat " + repeat.counter->name + ":\n" + steps_text(repeat.test, inner) + indent +
               "while " + to_string(repeat.condition) + ":\n" + steps_text(repeat.body, inner);
      }};
  const std::string comment =
      fmt::format("{}# {} {}\n", indent, fmt::join(step.operators, ", "), to_string(step.origin));
  return (step.operators.empty() ? "" : comment) + indent + std::visit(print, step.action);
}

std::string steps_text(const Steps& steps, const std::string& indent) {
  std::string text;
  for (const Step& step : steps) text += step_text(step, indent);
  return text;
}

std::string ports_text(const std::vector<Buffer*>& buffers) {
  std::vector<std::string> parts;
  for (const Buffer* buffer : buffers) {
    if (buffer) parts.push_back(buffer_text(*buffer));
  }
  return fmt::format("({})", fmt::join(parts, ", "));
}

}  // namespace

std::string to_string(const Step& step) { return step_text(step, ""); }

std::string to_string(const Program& program) {
  std::string text;
  for (const Weight& weight : program.weights)
    text += "weight " + buffer_text(*weight.buffer) + "\n";
  for (const State& state : program.state) text += "state " + buffer_text(*state.buffer) + "\n";
  for (const Function& function : program.functions) {
    text += fmt::format("function {}{} -> {}:\n{}", function.name, ports_text(function.inputs),
                        ports_text(function.outputs), steps_text(function.steps, "  "));
  }
  return text;
}

std::string to_string(const Plan& plan) {
  constexpr std::string_view kRegions[] = {"arena", "outputs", "heap", "its tile"};
  std::string text = to_string(plan.program);
  for (std::size_t index = 0; index < plan.memory.size(); ++index) {
    const MemoryPlan& memory = plan.memory[index];
    text += fmt::format("memory of {}: arena {}, outputs {}\n", plan.program.functions[index].name,
                        to_string(memory.arena_bytes), to_string(memory.output_bytes));
    for (const auto& [symbol, value] : memory.derived) {
      text += fmt::format("  {} = {}\n", symbol->name, to_string(value));
    }
    for (const Buffer& buffer : plan.program.buffers) {
      const auto found = memory.placements.find(&buffer);
      if (found == memory.placements.end()) continue;
      const Placement& place = found->second;
      text += fmt::format("  {} in {} at {}, steps {} to {}\n", buffer_text(buffer),
                          kRegions[static_cast<int>(place.region)], to_string(place.offset),
                          place.first, place.last);
    }
  }
  return text;
}

}  // namespace ingot::compiler
