// Spares attention a mask with an element for each score, by computing it from what it is made of.
#include <algorithm>

#include "compiler/passes/loop_passes.h"
#include "compiler/passes/loops/block_index.h"

namespace ingot::compiler {
namespace {

/// Every head computes the mask anew. A vector of scores takes upwards of 80 operations.
constexpr int kMaxOperations = 16;

/// The epilogue with which the step maps scores, if it is attention.
const Epilogue* score_map(const Step& step) {
  const auto* call = std::get_if<Call>(&step.action);
  const bool has_map =
      call && call->epilogue && call->epilogue->store.buffer == call->epilogue->block;
  return has_map ? &*call->epilogue : nullptr;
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
  const auto is_mask = [&](const Pointer* pointer) { return pointer->buffer == mask.buffer; };
  if (!map || std::ranges::any_of(pointers_of(reader), is_mask)) return std::nullopt;
  const Symbol key = map->column;
  bool is_cheap = true;
  replace_loads(reader, [&](Expr read) {
    if (read->buffer != mask.buffer) return read;
    const auto inverse =
        invert_dense(mask.offset, symbols_of(source.axes), mask.buffer->elements(), read->index);
    const Expr value = inverse ? substitute(mask.value, *inverse) : read;
    is_cheap &= inverse && operations_along(value, key) <= kMaxOperations;
    return value;
  });
  return is_cheap ? std::optional(reader) : std::nullopt;
}

void inline_into_readers(BlockIndex& block, int producer) {
  const Loop* loop = as_map(*block.at(producer));
  if (!loop || loop->stores[0].value->has_reduction || loop->stores[0].value->can_fault) return;
  const Buffer* mask = loop->stores[0].buffer;
  if (!block.is_local(mask) || block.writers(mask).size() != 1 || block.first_use(mask) != producer)
    return;
  // A mask of one row, as for padding, is small, and cheaper to load than to compute.
  if (loop->axes.size() < 2) return;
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
  block.remove(producer);
  for (auto& [position, reader] : readers) block.replace(position, std::move(reader));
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
