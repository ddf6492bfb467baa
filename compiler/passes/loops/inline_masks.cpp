// Spares attention a mask with an element for each score, by computing it from what it is made of.
#include <algorithm>

#include "compiler/passes/loops/block_index.h"
#include "compiler/passes/loops/loop_passes.h"
#include "compiler/passes/loops/score_map.h"

namespace ingot::compiler {
namespace {

/// Every head computes the mask anew. A vector of scores takes upwards of 80 operations.
constexpr int kMaxOperations = 16;

/// A comparison of the key with data, such as a position in a cache, as `key < limit` or its
/// negation. Absent if `value` is no such comparison.
Expr as_limit(Expr value, Symbol key) {
  if ((value->op != Op::kLess && value->op != Op::kLessEqual) || margin_of(value)) return {};
  const bool is_left = contains(value->operands[0]->symbols, key);
  const Expr moving = value->operands[is_left ? 0 : 1], data = value->operands[is_left ? 1 : 0];
  if (moving->op != Op::kIndex || stride_along(moving->index, key) != Sym(1) ||
      contains(data->symbols, key))
    return {};
  const bool counts_equal = (value->op == Op::kLessEqual) == is_left;
  const Sym keys = *key->extent, least = moving->index - key - (counts_equal ? 1 : 0);
  // Clamped first, so that no data can make it overflow.
  const Expr limit = minimum(maximum(data, integer(least)), integer(least + keys)) - integer(least);
  const Expr is_below = less(key, as_index(limit, keys + 1));
  return is_left ? is_below : ~is_below;
}

Expr with_limits(Expr value, Symbol key) {
  if (!contains(value->symbols, key)) return value;
  if (const Expr limited = as_limit(value, key)) return limited;
  std::vector<Expr> operands;
  for (const Expr operand : value->operands) operands.push_back(with_limits(operand, key));
  return with_operands(value, std::move(operands));
}

/// The vector operations that `value` takes along the keys; too many if it has no plain vector
/// form.
int operations_along(Expr value, Symbol key) {
  constexpr int kTooMany = kMaxOperations + 1;
  if (!contains(value->symbols, key)) return 0;
  if (const std::optional<Sym> margin = margin_of(value)) {
    const std::optional<Sym> stride = stride_along(*margin, key);
    return stride == Sym(1) || stride == Sym(-1) ? 1 : kTooMany;
  }
  if (value.dtype() != DType::kFloat32 && value.dtype() != DType::kBool) return kTooMany;
  if (value->op == Op::kLoad) return stride_along(value->index, key) == Sym(1) ? 1 : kTooMany;
  if (value->op == Op::kFunction || value->op == Op::kBranch) return kTooMany;
  int count = 1;
  for (const Expr operand : value->operands) {
    count += operations_along(operand, key);
    if (count > kMaxOperations) break;
  }
  return count;
}

/// `reader`, computing the elements that `source` would store for it.
std::optional<Step> inlined(const Loop& source, Step reader) {
  const Store& mask = source.stores[0];
  const Epilogue* map = score_map(reader);
  if (!map) return std::nullopt;
  const auto& own = std::get<Attention>(std::get<Call>(reader.action).kernel).mask;
  const auto is_operand = [&](const Pointer* pointer) {
    return pointer->buffer == mask.buffer && !(own && pointer == &own->start);
  };
  if (std::ranges::any_of(pointers_of(reader), is_operand)) return std::nullopt;
  const Symbol key = map->column;
  bool is_cheap = true;
  const auto inlined = [&](Expr read) {
    if (read->buffer != mask.buffer) return read;
    const auto inverse =
        invert_dense(mask.offset, symbols_of(source.axes), mask.buffer->elements(), read->index);
    const Expr value = inverse ? with_limits(substitute(mask.value, *inverse), key) : read;
    is_cheap &= inverse && operations_along(value, key) <= kMaxOperations;
    return value;
  };
  replace_in(reader, {Op::kLoad, inlined});
  return is_cheap ? std::optional(reader) : std::nullopt;
}

void inline_into_readers(BlockIndex& block, int producer) {
  const Loop* loop = as_map(*block.at(producer));
  if (!loop || loop->stores[0].value->has_reduction || loop->stores[0].value->can_fault) return;
  const Buffer* mask = loop->stores[0].buffer;
  if (!block.is_local(mask) || block.writers(mask).size() != 1 || block.first_use(mask) != producer)
    return;
  const int last = block.last_use(mask);
  const auto changes = [&](const Buffer* operand) {
    return block.is_written_in(operand, producer, last);
  };
  if (std::ranges::any_of(block.accesses(producer).reads, changes)) return;
  std::vector<std::pair<int, Step>> readers;
  for (const int position : block.readers(mask)) {
    if (!score_map(*block.at(position))) return;
    std::optional<Step> reader = inlined(*loop, *block.at(position));
    if (!reader) return;
    readers.emplace_back(position, std::move(*reader));
  }
  for (auto& [position, reader] : readers) block.replace(position, std::move(reader));
  if (block.readers(mask).empty()) block.remove(producer);
}

}  // namespace

void inline_masks(Program& program) {
  for_each_block(program, [](BlockIndex& block) {
    // From the end, since one mask may be made of others.
    for (int producer = block.size() - 1; producer >= 0; --producer)
      inline_into_readers(block, producer);
  });
}

}  // namespace ingot::compiler
