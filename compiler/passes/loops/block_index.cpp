#include "compiler/passes/loops/block_index.h"

#include <algorithm>
#include <climits>

namespace ingot::compiler {
namespace {

using BufferSet = std::unordered_set<const Buffer*>;

bool has_any_in(const BlockIndex::Positions& positions, int first, int last) {
  const auto found = positions.lower_bound(first);
  return found != positions.end() && *found <= last;
}

void add_buffers(const Step& step, BufferSet& into) {
  const Accesses accesses = accesses_of(step);
  into.insert(accesses.reads.begin(), accesses.reads.end());
  into.insert(accesses.writes.begin(), accesses.writes.end());
}

void run_on_block(Steps& steps, const BufferSet& outside,
                  const std::function<void(BlockIndex&)>& pass) {
  for (Step& step : steps) {
    for (Steps* block : blocks_of(step)) {
      // With the block taken out, what remains is exactly the rest of the program.
      Steps inner = std::exchange(*block, {});
      BufferSet around = outside;
      for (const Step& other : steps) add_buffers(other, around);
      run_on_block(inner, around, pass);
      *block = std::move(inner);
    }
  }
  BlockIndex index(steps, outside);
  pass(index);
  index.finish();
}

}  // namespace

BlockIndex::BlockIndex(Steps& steps, BufferSet outside)
    : steps_(steps),
      outside_(std::move(outside)),
      accesses_(steps.size()),
      is_removed_(steps.size()) {
  for (int position = 0; position < size(); ++position) enter(position);
}

int BlockIndex::first_use(const Buffer* buffer) {
  const auto first = [](const Positions& all) { return all.empty() ? INT_MAX : *all.begin(); };
  return std::min(first(readers(buffer)), first(writers(buffer)));
}

int BlockIndex::last_use(const Buffer* buffer) {
  const auto last = [](const Positions& all) { return all.empty() ? -1 : *all.rbegin(); };
  return std::max(last(readers(buffer)), last(writers(buffer)));
}

bool BlockIndex::is_local(const Buffer* buffer) const {
  return buffer->storage == Storage::kTemporary && !outside_.contains(buffer);
}

bool BlockIndex::is_written_in(const Buffer* buffer, int first, int last) {
  return has_any_in(writers(buffer), first, last);
}

bool BlockIndex::is_used_in(const Buffer* buffer, int first, int last) {
  return is_written_in(buffer, first, last) || has_any_in(readers(buffer), first, last);
}

void BlockIndex::enter(int position) {
  is_removed_[position] = false;
  accesses_[position] = accesses_of(steps_[position]);
  for (const Buffer* buffer : accesses_[position].reads) readers_[buffer].insert(position);
  for (const Buffer* buffer : accesses_[position].writes) writers_[buffer].insert(position);
}

void BlockIndex::remove(int position) {
  is_removed_[position] = true;
  const Accesses old = std::exchange(accesses_[position], {});
  for (const Buffer* buffer : old.reads) readers_[buffer].erase(position);
  for (const Buffer* buffer : old.writes) writers_[buffer].erase(position);
}

void BlockIndex::replace(int position, Step step) {
  remove(position);
  steps_[position] = std::move(step);
  enter(position);
}

void BlockIndex::rename(const Buffer* from, Buffer* to) {
  Positions users = readers(from);
  users.insert(writers(from).begin(), writers(from).end());
  for (const int position : users) {
    remove(position);
    replace_buffer(steps_[position], from, to);
    enter(position);
  }
}

void BlockIndex::finish() {
  Steps kept;
  for (int position = 0; position < size(); ++position) {
    if (!is_removed_[position]) kept.push_back(std::move(steps_[position]));
  }
  steps_ = std::move(kept);
}

void for_each_block(Program& program, const std::function<void(BlockIndex&)>& pass) {
  for (Function& function : program.functions) run_on_block(function.steps, {}, pass);
}

void rewrite_steps(Program& program, const std::function<void(Step, Steps&)>& rewrite) {
  const std::function<void(Steps&)> rewrite_block = [&](Steps& steps) {
    for (Step& step : std::exchange(steps, {})) {
      for (Steps* block : blocks_of(step)) rewrite_block(*block);
      rewrite(std::move(step), steps);
    }
  };
  for (Function& function : program.functions) rewrite_block(function.steps);
}

std::optional<Substitution> invert_dense(Sym offset, std::vector<Symbol> axes, Sym elements,
                                         Sym position) {
  Substitution inverse;
  Sym stride = 1, rebuilt;
  while (!axes.empty()) {
    const auto next = std::ranges::find_if(
        axes, [&](Symbol axis) { return stride_along(offset, axis) == stride; });
    if (next == axes.end()) return std::nullopt;
    const Sym extent = *(*next)->extent;
    inverse.emplace_back(*next, axes.size() == 1 ? position : mod(position, extent));
    position = floor_div(position, extent);
    rebuilt += stride * *next;
    stride *= extent;
    axes.erase(next);
  }
  return rebuilt == offset && stride == elements ? std::optional(inverse) : std::nullopt;
}

const Loop* as_map(const Step& step) {
  const auto* loop = std::get_if<Loop>(&step.action);
  if (!loop || loop->stores.size() != 1 || !is_true(loop->stores[0].condition)) return nullptr;
  return std::ranges::any_of(loop->axes, &Axis::is_ordered) ? nullptr : loop;
}

std::vector<Expr> loads_of(const Step& step, const Buffer* buffer) {
  std::vector<Expr> found;
  for (const Expr expression : expressions_of(step)) {
    for (const Expr read : loads_in(expression)) {
      if (read->buffer == buffer && std::ranges::count(found, read) == 0) found.push_back(read);
    }
  }
  return found;
}

}  // namespace ingot::compiler
