// Runs a chain of steps one tile at a time, so that what passes between them stays in cache.
#ifndef INGOT_CPU_TILES_H
#define INGOT_CPU_TILES_H

#include <ingot/cpu/context.h>
#include <ingot/function_ref.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

class Tile {
 public:
  /// `finished` counts the tiles that have had their turn.
  Tile(Index number, const Context& context, const Index* finished)
      : number_(number),
        memory_(reinterpret_cast<std::byte*>(context.scratch(0))),
        finished_(finished) {}

  Index number() const { return number_; }

  /// A tensor that lives only as long as the tile. The offset is in bytes, from the start of
  /// the thread's scratch memory.
  template <typename T>
  T* local(Index offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }

  /// Returns once all earlier tiles have ended, if they take turns.
  void wait_for_turn() const;

 private:
  Index number_;
  std::byte* memory_;
  const Index* finished_;
};

using TileSteps = FunctionRef<void(Context&, const Tile&)>;

/// Calls `steps` for each tile, until one faults. Each thread takes whole tiles, unless there are
/// so few that all had better work on each.
void for_each_tile(Context& context, Index count, TileSteps steps);

/// The same for tiles that end with something to be done in order.
void for_each_tile_in_turn(Context& context, Index count, TileSteps steps);

}  // namespace ingot::INGOT_ABI

#endif
