// Keeps the steps that outputs, state and assertions depend on, and the weights that they read.
#include <algorithm>
#include <unordered_set>

#include "compiler/passes/loops/loop_passes.h"

namespace ingot::compiler {
namespace {

using BufferSet = std::unordered_set<const Buffer*>;

/// A page, which is what a weights file is rounded to.
constexpr std::int64_t kLargeStateBytes = 4096;

bool is_live(const Step& step, const BufferSet& needed) {
  if (std::holds_alternative<Require>(step.action) || std::holds_alternative<Bind>(step.action) ||
      std::holds_alternative<LibtorchCall>(step.action) ||
      std::holds_alternative<UserKernelCall>(step.action))
    return true;
  const std::vector<const Steps*> blocks = blocks_of(step);
  if (blocks.empty()) {
    return std::ranges::any_of(accesses_of(step).writes, [&](const Buffer* buffer) {
      return buffer->storage != Storage::kTemporary || needed.contains(buffer);
    });
  }
  return std::ranges::any_of(blocks, [&](const Steps* block) {
    return std::ranges::any_of(*block, [&](const Step& nested) { return is_live(nested, needed); });
  });
}

void add_needs(const Steps& steps, BufferSet& needed) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (!is_live(*step, needed)) continue;
    const std::vector<const Steps*> blocks = blocks_of(*step);
    if (blocks.empty()) {
      for (const Buffer* buffer : accesses_of(*step).reads) needed.insert(buffer);
      continue;
    }
    for (const Expr condition : expressions_of(*step)) {
      for (const Expr read : loads_in(condition)) needed.insert(read->buffer);
    }
    // A loop's next iteration may need what a later step of this one writes.
    for (std::size_t before = SIZE_MAX; before != needed.size();) {
      before = needed.size();
      for (const Steps* block : blocks) add_needs(*block, needed);
    }
  }
}

void sweep(Steps& steps, const BufferSet& needed) {
  std::erase_if(steps, [&](const Step& step) { return !is_live(step, needed); });
  for (Step& step : steps) {
    for (Steps* block : blocks_of(step)) sweep(*block, needed);
  }
}

}  // namespace

void remove_dead_steps(Program& program) {
  BufferSet needed;
  for (Function& function : program.functions) {
    add_needs(function.steps, needed);
    sweep(function.steps, needed);
  }
  std::vector<const Buffer*> initial_values;
  for (const State& state : program.state) {
    initial_values.push_back(state.is_generator() ? nullptr
                                                  : program.weights[state.initial_weight].buffer);
  }
  needed.insert(initial_values.begin(), initial_values.end());
  std::erase_if(program.weights,
                [&](const Weight& weight) { return !needed.contains(weight.buffer); });
  const BufferSet of_state(initial_values.begin(), initial_values.end());
  std::ranges::stable_sort(program.weights, {}, [&](const Weight& weight) {
    const std::int64_t bytes = weight.buffer->bytes().hint();
    return of_state.contains(weight.buffer) && bytes >= kLargeStateBytes ? bytes : 0;
  });
  for (int slot = 0; slot < std::ssize(program.weights); ++slot)
    program.weights[slot].buffer->slot = slot;
  for (std::size_t k = 0; k < program.state.size(); ++k) {
    if (initial_values[k]) program.state[k].initial_weight = initial_values[k]->slot;
  }
}

}  // namespace ingot::compiler
