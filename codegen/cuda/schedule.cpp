#include "codegen/cuda/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/ir/loop_queries.h"

namespace ingot::compiler {
namespace {

constexpr int kWarp = 32, kBlock = 256, kLargestBlock = 512;
/// A large GPU needs about this many threads to hide the latency of its memory.
constexpr std::int64_t kEnoughThreads = std::int64_t{1} << 14;
/// The widest load and store.
constexpr std::int64_t kPacketBytes = 16;
/// Leaves room to add a whole grid's stride to an index.
constexpr double kNarrowLimit = 1e9;
/// More would push out of the cache what was fetched first.
constexpr std::int64_t kMaxPrefetchedBytes = std::int64_t{16} << 20;
/// Beside the time of so many threads, one more wait for memory is nothing.
constexpr std::int64_t kLongKernelThreads = std::int64_t{1} << 21;

using Starts = std::map<const Buffer*, Sym>;

/// A bound on every partial result of computing `value`.
double magnitude_of(Sym value) {
  double sum = 0, operands = 0;
  for (const Term& term : value.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const Atom* atom : term.factors) {
      const Range range = Sym(atom).range();
      product *= std::max({1.0, -static_cast<double>(range.min), static_cast<double>(range.max)});
      if (!atom->symbol)
        operands = std::max({operands, magnitude_of(atom->left), magnitude_of(atom->right)});
    }
    sum += product;
  }
  return std::max(sum, operands);
}

bool fits_in_32_bits(const Loop& loop) {
  double largest = magnitude_of(iterations_of(symbols_of(loop.axes)));
  for (const Expr expression : expressions_of(Step{loop})) {
    visit(expression, [&](Expr node) {
      largest =
          std::max({largest, magnitude_of(node->index), magnitude_of(iterations_of(node->axes))});
    });
  }
  return largest < kNarrowLimit;
}

class Scheduler {
 public:
  Scheduler(const Loop& loop, const Starts& starts)
      : loop_(loop), starts_(starts), accesses_(accesses_of(Step{loop})) {
    plan_.stores = loop.stores;
    plan_.is_narrow = fits_in_32_bits(loop);
    for (const Axis& axis : loop.axes) {
      const bool is_free = !axis.is_ordered && is_uniform(*axis.symbol->extent);
      (is_free ? plan_.items : plan_.inner).push_back(axis.symbol);
    }
  }

  Schedule schedule() && {
    if (!plan_.inner.empty()) {
      if (!share_scan()) use_atomics();
    } else if (!share_reductions()) {
      use_packets();
    }
    plan_.block_size = plan_.group_size > kWarp ? plan_.group_size : kBlock;
    // Smaller blocks spread a small loop over more multiprocessors.
    if (plan_.group_size <= kWarp && item_count() * plan_.group_size < kEnoughThreads)
      plan_.block_size = 2 * kWarp;
    choose_prefetches();
    return std::move(plan_);
  }

  Schedule schedule_tiles(Sym group_columns) && {
    constexpr std::int64_t kWidth = 4;
    const Symbol column = plan_.items.back();
    const Store& store = loop_.stores[0];
    if (is_true(store.condition) && divide_exactly(group_columns, kWidth) &&
        is_packet(store.buffer, store.offset, column, kWidth)) {
      std::vector<Expr> loads = loads_along(column);
      std::erase_if(loads, [&](Expr read) {
        return read->buffer->storage == Storage::kBlock ||
               !is_packet(read->buffer, read->index, column, kWidth);
      });
      const Symbol first = Symbol::axis(*column->extent);
      split_into_packets(first, first, kWidth, loads);
    }
    choose_prefetches();
    return std::move(plan_);
  }

 private:
  std::int64_t item_count() const { return iterations_of(plan_.items).hint(); }

  /// The length to plan each item's work for. That of the example may be far below a call's, and
  /// few items lose nothing to threads that stay idle.
  std::int64_t planned(Sym length) const {
    constexpr std::int64_t kFewItems = 256, kLongForBlock = 4096, kLongForWarp = 4 * kWarp;
    if (item_count() > kFewItems) return length.hint();
    const bool stays_few = known_le(iterations_of(plan_.items), kFewItems);
    return std::max(length.hint(),
                    std::min(length.range().max, stays_few ? kLongForBlock : kLongForWarp));
  }

  bool reads_output(Expr value, Expr except = {}) const {
    return std::ranges::any_of(loads_in(value), [&](Expr read) {
      return read != except && accesses_.is_written(read->buffer);
    });
  }

  /// A warp needs no barrier, so it is preferred wherever there are items enough.
  int group_size_for(std::int64_t length) const {
    constexpr std::int64_t kPerThread = 4;
    if (length <= kWarp * kPerThread || item_count() * kWarp >= 2 * kEnoughThreads) return kWarp;
    const auto threads = std::min<std::uint64_t>(length / kPerThread, kLargestBlock);
    return static_cast<int>(std::bit_ceil(threads));
  }

  static bool is_adjacent_along(Expr value, Symbol axis) {
    return std::ranges::any_of(
        loads_in(value), [&](Expr read) { return stride_along(read->index, axis) == Sym(1); });
  }

  std::optional<Update> as_update(const Store& store) const {
    const Expr value = store.value;
    if (value->operands.size() != 2 || reads_output(store.condition) ||
        reads_output(integer(store.offset)))
      return std::nullopt;
    for (const int side : {0, 1}) {
      const Expr previous = value->operands[side], term = value->operands[1 - side];
      if (previous->op != Op::kLoad || previous->buffer != store.buffer || reads_output(term))
        continue;
      for (const Reduction reduction :
           {Reduction::kSum, Reduction::kProduct, Reduction::kMinimum, Reduction::kMaximum}) {
        if (value == combine(reduction, value->operands[0], value->operands[1]))
          return Update{reduction, previous, term};
      }
    }
    return std::nullopt;
  }

  /// Whether each step along `axis` stores to an element of its own.
  static bool advances(const Store& store, Symbol axis) {
    const std::optional<Sym> stride = stride_along(store.offset, axis);
    return stride && *stride != 0 && is_uniform(*stride);
  }

  /// The total is kept in one place for each line, or in the element before.
  bool is_scan(const Update& update, Symbol axis) const {
    const Store& total = loop_.stores[0];
    const Sym before = substitute(total.offset, {{axis, axis - Sym(1)}});
    if (!is_true(total.condition) || update.previous->index != before) return false;
    if (total.offset.depends_on(axis) && !advances(total, axis)) return false;
    const Expr current = load(total.buffer, total.offset);
    return std::all_of(loop_.stores.begin() + 1, loop_.stores.end(), [&](const Store& store) {
      return store.buffer != total.buffer && advances(store, axis) && is_true(store.condition) &&
             !reads_output(store.value, current) && !reads_output(integer(store.offset));
    });
  }

  bool share_scan() {
    const Symbol axis = plan_.inner[0];
    const std::int64_t length = planned(*axis->extent);
    if (plan_.inner.size() != 1 || length < kWarp) return false;
    const std::optional<Update> update = as_update(loop_.stores[0]);
    if (!update || !is_scan(*update, axis)) return false;
    if (item_count() >= kEnoughThreads && !is_adjacent_along(update->term, axis)) return false;
    plan_.scan = update;
    plan_.group_size = group_size_for(length);
    return true;
  }

  /// Float sums then come in no fixed order, so this is only for what would otherwise crawl.
  void use_atomics() {
    const Store& store = loop_.stores[0];
    const DType dtype = store.buffer->dtype;
    const Sym length = iterations_of(plan_.inner);
    if (loop_.stores.size() != 1 || size_of(dtype) < 4 || is_complex(dtype)) return;
    if (!is_uniform(length) || length.hint() < kWarp || item_count() >= kEnoughThreads) return;
    const std::optional<Update> update = as_update(store);
    if (!update || update->previous->index != store.offset) return;
    plan_.atomic = update;
    plan_.items = symbols_of(loop_.axes);
    plan_.inner.clear();
  }

  /// Those that every iteration performs, and whose terms can be numbered in advance.
  std::vector<Expr> sharable_reductions() const {
    std::vector<Expr> found;
    for (const Store& store : loop_.stores) {
      if (!is_true(store.condition)) continue;
      for (const Expr part : certain_parts(store.value)) {
        const auto sets_extent = [&](Symbol axis) {
          return iterations_of(part->axes).depends_on(axis);
        };
        if (part->op == Op::kReduce && !reads_output(part) &&
            std::ranges::none_of(part->axes, sets_extent) && std::ranges::count(found, part) == 0)
          found.push_back(part);
      }
    }
    return found;
  }

  bool share_reductions() {
    const std::vector<Expr> reductions = sharable_reductions();
    if (reductions.empty()) return false;
    // The axes that no reduction depends on make a row, over which the results are reused.
    const auto is_in_row = [&](Symbol axis) {
      return std::ranges::none_of(reductions,
                                  [&](Expr each) { return contains(each->symbols, axis); });
    };
    for (; !plan_.items.empty() && is_in_row(plan_.items.back()); plan_.items.pop_back())
      plan_.inner.insert(plan_.inner.begin(), plan_.items.back());

    std::int64_t length = planned(iterations_of(plan_.inner));
    bool is_adjacent = !plan_.inner.empty();
    for (const Expr reduction : reductions) {
      length = std::max(length, planned(iterations_of(reduction->axes)));
      is_adjacent |= is_adjacent_along(reduction->operands[0], reduction->axes.back()) &&
                     reduction->axes.back()->extent->hint() >= kWarp / 4;
    }
    // Otherwise neighbouring threads, with an item each, read neighbouring elements.
    const bool pays = is_adjacent ? length >= kWarp / 2
                                  : length >= 4 * kWarp && item_count() < kEnoughThreads / 4;
    if (pays) {
      plan_.reductions = reductions;
      plan_.group_size = group_size_for(length);
    }
    return true;
  }

  bool is_packet(const Buffer* buffer, Sym offset, Symbol axis, std::int64_t width) const {
    const Sym start = starts_.contains(buffer) ? starts_.at(buffer) : 0;
    return stride_along(offset, axis) == Sym(1) && divide_exactly(offset - axis, width) &&
           divide_exactly(start, width);
  }

  void use_packets() {
    if (loop_.stores.size() != 1 || item_count() < kEnoughThreads) return;
    const Store& store = loop_.stores[0];
    const Symbol axis = plan_.items.back();
    if (!is_true(store.condition) || store.value->has_reduction) return;
    const std::vector<Expr> loads = loads_along(axis);
    std::int64_t bytes = std::max<std::int64_t>(size_of(store.buffer->dtype), 2);
    for (const Expr read : loads) bytes = std::max<std::int64_t>(bytes, size_of(read.dtype()));
    const std::int64_t width = kPacketBytes / bytes;
    const std::optional<Sym> count = divide_exactly(*axis->extent, width);
    if (width == 1 || !count || !is_packet(store.buffer, store.offset, axis, width)) return;
    for (const Expr read : loads) {
      if (!is_packet(read->buffer, read->index, axis, width)) return;
    }
    const Symbol packet = Symbol::axis(*count);
    split_into_packets(packet, packet * Sym(width), width, loads);
  }

  std::vector<Expr> loads_along(Symbol axis) const {
    std::vector<Expr> loads = certain_parts(loop_.stores[0].value);
    std::erase_if(
        loads, [&](Expr part) { return part->op != Op::kLoad || !contains(part->symbols, axis); });
    return loads;
  }

  /// `axis` takes the place of the last one, on which each packet starts at `first`.
  void split_into_packets(Symbol axis, Sym first, std::int64_t width, std::vector<Expr> loads) {
    const Symbol lane = Symbol::axis(width);
    const Substitution split = {{std::exchange(plan_.items.back(), axis), first + lane}};
    plan_.stores[0] = substitute(plan_.stores[0], split);
    for (Expr& read : loads) read = substitute(read, split);
    plan_.packets = {lane, loads};
  }

  /// Those that the loop reads much of, whatever the data.
  void choose_prefetches() {
    const Step step{loop_};
    if (item_count() * plan_.group_size > kLongKernelThreads) return;
    const std::int64_t work = flops_of(step).hint() + item_count();
    for (const Buffer* buffer : accesses_.reads) {
      const auto is_looked_up = [&](Expr expression) {
        return std::ranges::any_of(loads_in(expression), [&](Expr read) {
          return read->buffer == buffer && !definitions_in(read->index).empty();
        });
      };
      if (buffer->storage == Storage::kWeight && !starts_.contains(buffer) &&
          buffer->elements().hint() <= work && buffer->bytes().hint() <= kMaxPrefetchedBytes &&
          std::ranges::none_of(expressions_of(step), is_looked_up))
        plan_.prefetched.push_back(buffer);
    }
  }

  const Loop& loop_;
  const Starts& starts_;
  Accesses accesses_;
  Schedule plan_;
};

}  // namespace

Sym Schedule::blocks() const { return ceil_div(iterations_of(items), block_size / group_size); }

Schedule schedule_loop(const Loop& loop, const Starts& starts) {
  return Scheduler(loop, starts).schedule();
}

Schedule schedule_epilogue(const Epilogue& epilogue, Sym group_columns) {
  const Loop loop{{{epilogue.row}, {epilogue.column}}, {epilogue.store}};
  return Scheduler(loop, {}).schedule_tiles(group_columns);
}

bool is_nearly_serial(const Step& step) {
  constexpr std::int64_t kMuchWork = 4096;
  const auto* loop = std::get_if<Loop>(&step.action);
  if (!loop) return false;
  const Schedule schedule = schedule_loop(*loop, {});
  const Sym items = iterations_of(schedule.items);
  if (schedule.group_size > 1 || items.hint() >= kWarp) return false;
  // The example's sizes may be far smaller than those of a call.
  const Sym steps = iterations_of(schedule.inner);
  return flops_of(step).hint() >= kMuchWork * items.hint() || !known_lt(steps, kMuchWork);
}

}  // namespace ingot::compiler
