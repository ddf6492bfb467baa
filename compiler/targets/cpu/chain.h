// Steps that can run together, a few lines at a time.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cpu/lined_step.h"

namespace ingot::compiler {

/// It grows backwards from its last step, in whose lines all bands are counted.
struct Chain {
  struct Link {
    int position;
    const LinedStep* step;
    Band band;  ///< The lines of this step that the last one needs.
  };
  struct Use {
    std::optional<Band> band;  ///< Empty if a tile may use any part.
    bool is_written = false;
    int links = 0;  ///< How many use it.
    int users = 0;  ///< How many steps do in all, or -1 if more than the block sees it.

    /// Whether each tile can have a buffer of its own for it.
    bool is_local() const { return band && is_written && links == users; }
  };

  Sym lines;
  std::vector<Link> links;  ///< The last step first.
  /// Steps among the links that go ahead of them all, the last first.
  std::vector<int> passed;
  std::map<const Buffer*, Use> uses;

  /// Whether no two tiles compute the same element of a buffer that they share.
  bool is_sound() const;
};

class ChainGrower {
 public:
  explicit ChainGrower(BlockIndex& block) : block_(block) {}

  std::optional<Chain> start(int position, Sym lines);
  /// Takes in the step before the chain's first, or else passes it. False if neither can be done.
  bool extend(Chain& chain, int position);

 private:
  const LinedStep* lined(int position, Sym lines);
  bool conflicts_with_passed(const Chain& chain, int position) const;
  bool link(Chain& chain, int position);
  void add(Chain& chain, const Chain::Link& link);

  BlockIndex& block_;
  std::map<std::pair<int, std::int64_t>, std::optional<LinedStep>> lined_;
};

/// How to run a chain, and the nanoseconds that this is expected to save.
struct Tiling {
  std::int64_t lines = 0;
  bool is_threaded = false;
  double saving = 0;
};

/// It saves nothing if the chain is best left as it is.
Tiling choose_tiling(const Chain& chain, const BlockIndex& block);
/// The same for the least memory. The saving is then in a measure of the bytes that are live.
Tiling choose_small_tiling(const Chain& chain, const BlockIndex& block);

}  // namespace ingot::compiler
