// Which steps of one block use each buffer, kept up to date while a pass edits them.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Steps keep their positions until `finish`. A step with nested ones counts as a whole.
class BlockIndex {
 public:
  using Positions = std::set<int>;

  /// `outside` has the buffers that are used beyond this block.
  BlockIndex(Steps& steps, std::unordered_set<const Buffer*> outside);

  int size() const { return static_cast<int>(steps_.size()); }
  /// Null if the step has been removed.
  const Step* at(int position) const { return is_removed_[position] ? nullptr : &steps_[position]; }
  const Accesses& accesses(int position) const { return accesses_[position]; }
  const Positions& readers(const Buffer* buffer) { return readers_[buffer]; }
  const Positions& writers(const Buffer* buffer) { return writers_[buffer]; }
  int first_use(const Buffer* buffer);
  int last_use(const Buffer* buffer);
  /// Whether it is a temporary that nothing outside the block sees.
  bool is_local(const Buffer* buffer) const;

  // Over the positions from `first` to `last`, both included.
  bool is_written_in(const Buffer* buffer, int first, int last);
  bool is_used_in(const Buffer* buffer, int first, int last);

  void replace(int position, Step step);
  void remove(int position);
  void rename(const Buffer* from, Buffer* to);
  /// Closes the gaps.
  void finish();

 private:
  void enter(int position);

  Steps& steps_;
  std::unordered_set<const Buffer*> outside_;
  std::vector<Accesses> accesses_;
  std::vector<bool> is_removed_;
  std::unordered_map<const Buffer*, Positions> readers_, writers_;
};

/// Runs `pass` on every block of the program, inner ones first.
void for_each_block(Program& program, const std::function<void(BlockIndex&)>& pass);

/// Replaces each step of the program, inner ones first, by those that `rewrite` appends.
void rewrite_steps(Program& program, const std::function<void(Step, Steps&)>& rewrite);

/// If `offset` takes each value below `elements` exactly once as `axes` run, the values of the axes
/// at which it is `position`.
std::optional<Substitution> invert_dense(Sym offset, std::vector<Symbol> axes, Sym elements,
                                         Sym position);

/// The loop, if it has a single store, without condition, and no ordered axis.
const Loop* as_map(const Step& step);

/// The distinct loads of `buffer` in the step itself.
std::vector<Expr> loads_of(const Step& step, const Buffer* buffer);

}  // namespace ingot::compiler
