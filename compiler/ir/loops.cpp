// Queries and rewrites of the Loops IR.
#include "compiler/ir/loops.h"

#include <algorithm>
#include <concepts>
#include <type_traits>

#include "compiler/ir/overloaded.h"

namespace ingot::compiler {
namespace {

void add_once(std::vector<Buffer*>& buffers, Buffer* buffer) {
  if (buffer->storage == Storage::kBlock) return;
  if (std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
}

void add_accesses(const Step& step, Accesses& accesses) {
  for (const Expr expression : expressions_of(step)) {
    for (const Expr read : loads_in(expression)) add_once(accesses.reads, read->buffer);
  }
  for (const Store* store : stores_of(step)) add_once(accesses.writes, store->buffer);
  for (const Pointer* pointer : pointers_of(step)) {
    if (pointer->is_read) add_once(accesses.reads, pointer->buffer);
    if (pointer->is_written) add_once(accesses.writes, pointer->buffer);
  }
  if (const auto* copy = std::get_if<Copy>(&step.action)) {
    add_once(accesses.reads, copy->from);
    add_once(accesses.writes, copy->to);
  }
  for (const Steps* block : blocks_of(step)) {
    for (const Step& nested : *block) add_accesses(nested, accesses);
  }
}

Store rewrite(const Store& store, const Replacement& replacement) {
  return {store.buffer, replace(store.offset, replacement), replace(store.value, replacement),
          replace(store.condition, replacement)};
}

void rewrite(Loop& loop, const Replacement& replacement) {
  Substitution renamed;
  for (Axis& axis : loop.axes) {
    const Sym extent = replace(substitute(*axis.symbol->extent, renamed), replacement);
    if (extent == *axis.symbol->extent) continue;
    const Symbol fresh = Symbol::axis(extent);
    renamed.emplace_back(axis.symbol, fresh);
    axis.symbol = fresh;
  }
  for (Store& store : loop.stores) store = rewrite(substitute(store, renamed), replacement);
}

void rewrite(Call& call, const Replacement& replacement) {
  for (const Field& field : fields_of(call.kernel)) {
    for (Sym* size : integers_in(field)) *size = replace(*size, replacement);
    if (auto* value = std::get_if<Expr*>(&field.member)) **value = replace(**value, replacement);
  }
  if (call.epilogue) call.epilogue->store = rewrite(call.epilogue->store, replacement);
}

template <typename T, typename Plain>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Plain>;

/// Calls `on_tensor` with each operand and result, and `on_number` with each scalar argument.
void for_each_part(MaybeConst<LibtorchCall> auto& call, const auto& on_tensor,
                   const auto& on_number) {
  for (auto& argument : call.arguments) {
    for (auto& element : argument.elements) {
      if (auto* tensor = std::get_if<DenseTensor>(&element)) on_tensor(*tensor);
      if (auto* number = std::get_if<Expr>(&element)) on_number(*number);
    }
  }
  for (auto& result : call.results) {
    if (result) on_tensor(*result);
  }
}

void for_each_part(MaybeConst<UserArgument> auto& argument, const auto& on_tensor,
                   const auto& on_number) {
  if (auto* tensor = std::get_if<DenseTensor>(&argument.value)) on_tensor(*tensor);
  if (auto* number = std::get_if<Expr>(&argument.value)) on_number(*number);
  for (auto& item : argument.items) for_each_part(item, on_tensor, on_number);
}

void for_each_part(MaybeConst<UserKernelCall> auto& call, const auto& on_tensor,
                   const auto& on_number) {
  for (auto& argument : call.arguments) for_each_part(argument, on_tensor, on_number);
}

void rewrite_parts(auto& call, const Replacement& replacement) {
  for_each_part(
      call,
      [&](DenseTensor& tensor) {
        tensor.pointer.offset = replace(tensor.pointer.offset, replacement);
        for (Sym& size : tensor.shape) size = replace(size, replacement);
      },
      [&](Expr& number) { number = replace(number, replacement); });
}

/// The iterations of `axes`; an extent that varies with an outer loop counts as its hint.
Sym trip_count(const std::vector<Symbol>& axes) {
  Sym count = 1;
  for (const Symbol axis : axes) {
    const Sym extent = *axis->extent;
    const bool varies = !definitions_in(extent).empty() ||
                        std::ranges::any_of(extent.symbols(), [](Symbol s) { return !!s->extent; });
    count *= varies ? Sym(std::max<std::int64_t>(extent.hint(), 1)) : extent;
  }
  return count;
}

void add_operations(Expr value, std::vector<Expr>& seen, Sym& total) {
  if (value->operands.empty() || std::ranges::find(seen, value) != seen.end()) return;
  seen.push_back(value);
  if (value->op == Op::kReduce) {
    total += trip_count(value->axes) * (operations_in(value->operands[0]) + 1);
    return;
  }
  if (value->op != Op::kCast && value->op != Op::kBranch) total += 1;
  for (const Expr operand : value->operands) add_operations(operand, seen, total);
}

}  // namespace

bool Accesses::is_read(const Buffer* buffer) const {
  return std::ranges::find(reads, buffer) != reads.end();
}

bool Accesses::is_written(const Buffer* buffer) const {
  return std::ranges::find(writes, buffer) != writes.end();
}

Accesses accesses_of(const Step& step) {
  Accesses accesses;
  add_accesses(step, accesses);
  return accesses;
}

std::vector<const Store*> stores_of(const Step& step) {
  std::vector<const Store*> stores;
  if (const auto* loop = std::get_if<Loop>(&step.action)) {
    for (const Store& store : loop->stores) stores.push_back(&store);
  } else if (const auto* call = std::get_if<Call>(&step.action); call && call->epilogue) {
    stores.push_back(&call->epilogue->store);
  }
  return stores;
}

std::vector<const Pointer*> pointers_of(const Step& step) {
  std::vector<const Pointer*> pointers;
  const auto add_tensor = [&](const DenseTensor& tensor) { pointers.push_back(&tensor.pointer); };
  const auto skip_number = [](Expr /*number*/) {};
  if (const auto* call = std::get_if<Call>(&step.action)) {
    for (const Field& field : fields_of(call->kernel)) {
      if (const auto* pointer = std::get_if<Pointer*>(&field.member)) pointers.push_back(*pointer);
    }
  } else if (const auto* libtorch = std::get_if<LibtorchCall>(&step.action)) {
    for_each_part(*libtorch, add_tensor, skip_number);
  } else if (const auto* user = std::get_if<UserKernelCall>(&step.action)) {
    for_each_part(*user, add_tensor, skip_number);
  } else if (const auto* save = std::get_if<Save>(&step.action)) {
    pointers = {&save->target, &save->copy};
    if (save->starts) pointers.push_back(&*save->starts);
  }
  return pointers;
}

std::vector<Symbol> sizes_bound_by(const Step& step) {
  if (const auto* libtorch = std::get_if<LibtorchCall>(&step.action)) return libtorch->sizes;
  if (const auto* user = std::get_if<UserKernelCall>(&step.action)) return user->sizes;
  return {};
}

std::vector<Expr> expressions_of(const Step& step) {
  std::vector<Expr> all;
  const auto add_index = [&](Sym index) {
    if (!index.constant()) all.push_back(integer(index));
  };
  const Overloaded add_field{[&](Expr value) { all.push_back(value); },
                             [&](const Pointer& pointer) { add_index(pointer.offset); },
                             [&](const Shape& sizes) { std::ranges::for_each(sizes, add_index); }};
  const auto add_tensor = [&](const DenseTensor& tensor) {
    add_field(tensor.pointer);
    add_field(tensor.shape);
  };
  std::visit(
      Overloaded{[&](const Loop& loop) {
                   for (const Axis& axis : loop.axes) add_index(*axis.symbol->extent);
                 },
                 [&](const Call& call) {
                   for (const Field& field : fields_of(call.kernel)) {
                     for (const Sym* size : integers_in(field)) add_index(*size);
                     if (const auto* value = std::get_if<Expr*>(&field.member))
                       all.push_back(**value);
                   }
                 },
                 [&](const LibtorchCall& call) { for_each_part(call, add_tensor, add_field); },
                 [&](const UserKernelCall& call) { for_each_part(call, add_tensor, add_field); },
                 [](const Copy& /*copy*/) {}, [](const SideBySide& /*branches*/) {},
                 [&](const Save& save) { add_field(Shape{save.runs, save.length}); },
                 [&](const Bind& bind) { all.push_back(bind.value); },
                 [&](const Tiles& tiles) { add_index(tiles.count); },
                 [&](const auto& guarded) { all.push_back(guarded.condition); }},
      step.action);
  for (const Store* store : stores_of(step)) {
    add_index(store->offset);
    all.push_back(store->value);
    if (!is_true(store->condition)) all.push_back(store->condition);
  }
  return all;
}

std::vector<Steps*> blocks_of(Step& step) {
  if (auto* branch = std::get_if<Branch>(&step.action))
    return {&branch->if_true, &branch->if_false};
  if (auto* repeat = std::get_if<Repeat>(&step.action)) return {&repeat->test, &repeat->body};
  if (auto* tiles = std::get_if<Tiles>(&step.action)) return {&tiles->body};
  std::vector<Steps*> blocks;
  if (auto* side_by_side = std::get_if<SideBySide>(&step.action)) {
    for (Steps& branch : side_by_side->branches) blocks.push_back(&branch);
  }
  return blocks;
}

std::vector<const Steps*> blocks_of(const Step& step) {
  const std::vector<Steps*> blocks = blocks_of(const_cast<Step&>(step));
  return {blocks.begin(), blocks.end()};
}

void for_each_step(const Steps& steps, const std::function<void(const Step&)>& action) {
  for (const Step& step : steps) {
    action(step);
    for (const Steps* block : blocks_of(step)) for_each_step(*block, action);
  }
}

void for_each_tiled_step(const Steps& steps,
                         const std::function<void(const Step&, std::int64_t)>& action) {
  for (const Step& step : steps) {
    action(step, 1);
    const auto* tiles = std::get_if<Tiles>(&step.action);
    for (const Steps* block : blocks_of(step)) {
      for_each_tiled_step(*block, [&](const Step& nested, std::int64_t count) {
        action(nested, tiles ? count * tiles->count.hint() : count);
      });
    }
  }
}

void replace_in(Step& step, const Replacement& replacement) {
  std::visit(
      Overloaded{[&](Loop& loop) { rewrite(loop, replacement); },
                 [&](Call& call) { rewrite(call, replacement); },
                 [&](LibtorchCall& call) { rewrite_parts(call, replacement); },
                 [&](UserKernelCall& call) { rewrite_parts(call, replacement); },
                 [](Copy& /*copy*/) {}, [](Save& /*save*/) {}, [](SideBySide& /*branches*/) {},
                 [](Tiles& /*tiles*/) {},
                 [&](Bind& bind) { bind.value = replace(bind.value, replacement); },
                 [&](auto& other) { other.condition = replace(other.condition, replacement); }},
      step.action);
}

void replace_buffer(Step& step, const Buffer* from, Buffer* to) {
  replace_in(step, {Op::kLoad, [&](Expr read) {
                      return read->buffer == from ? load(to, read->index) : read;
                    }});
  const auto replace = [&](Buffer* const& buffer) {
    if (buffer == from) const_cast<Buffer*&>(buffer) = to;
  };
  for (const Store* store : stores_of(step)) replace(store->buffer);
  for (const Pointer* pointer : pointers_of(step)) replace(pointer->buffer);
  if (const auto* copy = std::get_if<Copy>(&step.action)) {
    replace(copy->from);
    replace(copy->to);
  }
  for (Steps* block : blocks_of(step)) {
    for (Step& nested : *block) replace_buffer(nested, from, to);
  }
}

Store substitute(const Store& store, const Substitution& substitution) {
  return {store.buffer, substitute(store.offset, substitution),
          substitute(store.value, substitution), substitute(store.condition, substitution)};
}

std::vector<std::string> distinct_operators(const Step& step) {
  std::vector<std::string> distinct;
  for (const std::string& name : step.operators) {
    if (std::ranges::count(distinct, name) == 0) distinct.push_back(name);
  }
  return distinct;
}

std::vector<Symbol> symbols_of(const std::vector<Axis>& axes) {
  std::vector<Symbol> symbols;
  for (const Axis& axis : axes) symbols.push_back(axis.symbol);
  return symbols;
}

Sym operations_in(Expr value) {
  std::vector<Expr> seen;
  Sym total;
  add_operations(value, seen, total);
  return total;
}

Sym flops_of(const Step& step) {
  Sym each;
  for (const Store* store : stores_of(step)) each += operations_in(store->value);
  if (const auto* loop = std::get_if<Loop>(&step.action)) {
    return each * trip_count(symbols_of(loop->axes));
  }
  if (const auto* call = std::get_if<Call>(&step.action)) {
    if (!call->epilogue) return flops_of(call->kernel);
    return flops_of(call->kernel) +
           each * trip_count({call->epilogue->row, call->epilogue->column});
  }
  Sym total;
  for (const Steps* block : blocks_of(step)) {
    for (const Step& nested : *block) total += flops_of(nested);
  }
  const auto* tiles = std::get_if<Tiles>(&step.action);
  return tiles ? total * tiles->count : total;
}

}  // namespace ingot::compiler
