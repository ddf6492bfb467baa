// How a loop nest is spread over the threads of a GPU.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// A store of `reduction(previous, term)`, where only `previous` reads what the loop writes.
struct Update {
  Reduction reduction;
  Expr previous, term;
};

/// A thread takes several adjacent elements, and moves them with single instructions.
struct Packets {
  Symbol lane;
  std::vector<Expr> loads;
};

/// Each item goes to a group of threads: one thread, a warp or a block. At most one of
/// `reductions`, `scan`, `atomic` and `packets` is set.
struct Schedule {
  /// The loop's stores, in terms of the axes below.
  std::vector<Store> stores;
  std::vector<Symbol> items;
  /// The axes within an item. A group of several threads shares them out.
  std::vector<Symbol> inner;
  int group_size = 1;
  int block_size = 0;

  /// What a group computes together before it stores anything, each after those that it uses.
  std::vector<Expr> reductions;
  /// The first store is a running total along the only inner axis.
  std::optional<Update> scan;
  /// The only store may meet other items' at one element.
  std::optional<Update> atomic;
  std::optional<Packets> packets;
  /// Whether every index fits in 32 bits.
  bool is_narrow = false;
  /// The weights that are worth fetching while the kernel before this one is still running.
  std::vector<const Buffer*> prefetched;

  Sym blocks() const;
};

/// `starts` has the buffers that the kernel gets a pointer into the middle of, and where.
Schedule schedule_loop(const Loop& loop, const std::map<const Buffer*, Sym>& starts);

/// Its items are the row and the column, which with packets is the first of four. The results fall
/// into groups of `group_columns`.
Schedule schedule_epilogue(const Epilogue& epilogue, Sym group_columns);

/// Whether the step is a loop that leaves much work to fewer threads than a warp has.
bool is_nearly_serial(const Step& step);

}  // namespace ingot::compiler
