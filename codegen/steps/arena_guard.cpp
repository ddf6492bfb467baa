#include "codegen/steps/arena_guard.h"

#include <fmt/format.h>

#include <vector>

namespace ingot::compiler {

GuardStatements guard_statements(const Plan& plan, std::size_t method,
                                 const BufferAddresses& addresses, const CallSymbols& symbols) {
  if (!plan.guards_arena) return {};
  const Steps& steps = plan.program.functions[method].steps;
  const auto place_of = [&](const Buffer* buffer) -> const Placement* {
    const auto found = plan.memory[method].placements.find(buffer);
    if (found == plan.memory[method].placements.end()) return nullptr;
    return found->second.region == Placement::Region::kArena ? &found->second : nullptr;
  };
  const auto statement = [&](const char* function, const Buffer* buffer, Sym bytes) {
    return fmt::format("ingot::{}({}, {});\n", function, addresses.address_of(buffer),
                       symbols.spell(bytes));
  };

  // A buffer is concealed outside all control flow, where no further turn of a loop can need it.
  std::vector<const Step*> next_outermost;
  for (const Step& step : steps) {
    const Step* next = &step == &steps.back() ? nullptr : &step + 1;
    next_outermost.push_back(next);
    for (const Steps* block : blocks_of(step))
      for_each_step(*block, [&](const Step& /*inner*/) { next_outermost.push_back(next); });
  }
  GuardStatements statements;
  for (const Buffer& buffer : plan.program.buffers) {
    if (const Placement* place = place_of(&buffer))
      statements[next_outermost[place->last]] += statement("conceal", &buffer, place->bytes);
  }
  // What a branch or a loop hands on may lie where one of those was.
  for (std::size_t number = 0; number + 1 < steps.size(); ++number) {
    if (blocks_of(steps[number]).empty()) continue;
    const Step* next = &steps[number + 1];
    for (const Buffer* buffer : accesses_of(steps[number]).writes) {
      const Placement* place = place_of(buffer);
      if (place && next_outermost[place->last] != next)
        statements[next] += statement("expose", buffer, buffer->bytes());
    }
  }
  for_each_step(steps, [&](const Step& step) {
    if (!blocks_of(step).empty()) return;
    for (const Buffer* buffer : accesses_of(step).writes) {
      if (place_of(buffer)) statements[&step] += statement("expose", buffer, buffer->bytes());
    }
  });
  return statements;
}

}  // namespace ingot::compiler
