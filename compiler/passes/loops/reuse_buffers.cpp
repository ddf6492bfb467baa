// Makes two buffers one wherever no step could tell the difference.
#include <algorithm>

#include "compiler/passes/loops/block_index.h"
#include "compiler/passes/loops/loop_passes.h"

namespace ingot::compiler {
namespace {

bool is_alike(const Buffer* a, const Buffer* b) {
  return a->dtype == b->dtype && a->elements() == b->elements();
}

std::optional<Copy> as_copy(const Step& step) {
  if (const auto* copy = std::get_if<Copy>(&step.action)) return *copy;
  const Loop* loop = as_map(step);
  if (!loop) return std::nullopt;
  const Store& store = loop->stores[0];
  if (store.value->op != Op::kLoad || store.value->index != store.offset) return std::nullopt;
  if (!is_alike(store.value->buffer, store.buffer)) return std::nullopt;
  if (!invert_dense(store.offset, symbols_of(loop->axes), store.buffer->elements(), 0))
    return std::nullopt;
  return Copy{store.value->buffer, store.buffer};
}

/// Whether the step, which writes `result`, reads `operand` only at the element that it is about to
/// write.
bool can_overwrite(const Step& step, const Buffer* operand, const Buffer* result) {
  if (const auto* copy = std::get_if<Copy>(&step.action))
    return copy->from == operand && copy->to == result;
  const std::vector<const Store*> stores = stores_of(step);
  if (stores.size() != 1 || stores[0]->buffer != result) return false;
  if (std::holds_alternative<Loop>(step.action) && !as_map(step)) return false;
  const auto is_operand = [&](const Pointer* pointer) { return pointer->buffer == operand; };
  return std::ranges::none_of(pointers_of(step), is_operand) &&
         std::ranges::all_of(loads_of(step, operand),
                             [&](Expr read) { return read->index == stores[0]->offset; });
}

/// Whether, after the copy at `position` and for as long as `temporary` lives, both stay equal.
bool stay_equal(BlockIndex& block, const Buffer* temporary, const Buffer* other, int position) {
  const int last = block.last_use(temporary);
  return !block.is_written_in(temporary, position + 1, last) &&
         !block.is_written_in(other, position + 1, last);
}

/// Whether the source of the copy can be computed in its destination from the start.
bool can_merge_backward(BlockIndex& block, const Copy& copy, int position) {
  if (!block.is_local(copy.from) || !stay_equal(block, copy.from, copy.to, position)) return false;
  const int first = block.first_use(copy.from);
  if (block.is_used_in(copy.to, first + 1, position - 1)) return false;
  return first == position || !block.accesses(first).is_used(copy.to) ||
         can_overwrite(*block.at(first), copy.to, copy.from);
}

/// Whether the source of the copy can stand in for its destination from then on.
bool can_merge_forward(BlockIndex& block, const Copy& copy, int position) {
  if (!block.is_local(copy.to) || block.first_use(copy.to) != position) return false;
  const bool is_source_dead = block.is_local(copy.from) && block.last_use(copy.from) == position;
  return is_source_dead || stay_equal(block, copy.to, copy.from, position);
}

void remove_copies(BlockIndex& block) {
  for (int position = 0; position < block.size(); ++position) {
    Step step = *block.at(position);
    if (const auto copy = as_copy(step)) {
      step.action = *copy;
      block.replace(position, std::move(step));
    }
  }
  // From the end, where state is written back: those are the copies that matter most.
  for (int position = block.size() - 1; position >= 0; --position) {
    const auto* found = std::get_if<Copy>(&block.at(position)->action);
    if (!found) continue;
    const Copy copy = *found;
    if (copy.from != copy.to) {
      if (can_merge_backward(block, copy, position)) {
        block.rename(copy.from, copy.to);
      } else if (can_merge_forward(block, copy, position)) {
        block.rename(copy.to, copy.from);
      } else {
        continue;
      }
    }
    block.remove(position);
  }
}

void overwrite_dead_operands(BlockIndex& block) {
  for (int position = 0; position < block.size(); ++position) {
    if (!block.at(position) || block.accesses(position).writes.size() != 1) continue;
    const Buffer* result = block.accesses(position).writes[0];
    if (!block.is_local(result) || block.first_use(result) != position) continue;
    const std::vector<Buffer*>& reads = block.accesses(position).reads;
    const auto dead = std::ranges::find_if(reads, [&](const Buffer* operand) {
      return operand != result && block.is_local(operand) && block.last_use(operand) == position &&
             is_alike(operand, result) && can_overwrite(*block.at(position), operand, result);
    });
    if (dead != reads.end()) block.rename(result, *dead);
  }
}

}  // namespace

void reuse_buffers(Program& program) {
  for_each_block(program, [](BlockIndex& block) {
    remove_copies(block);
    overwrite_dead_operands(block);
  });
}

}  // namespace ingot::compiler
