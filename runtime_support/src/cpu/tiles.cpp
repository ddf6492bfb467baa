// Hands tiles to threads.
#include <ingot/cpu/tiles.h>

#include "os/system.h"

namespace ingot::INGOT_ABI {
namespace {

void run_tiles(Context& context, Index count, bool takes_turns, TileSteps steps) {
  const Index threads = context.threads();
  const bool keeps_threads_busy = round_up(count, threads) * 3 <= count * 4;
  if (threads == 1 || !keeps_threads_busy) {
    for (Index number = 0; number < count && context.fault() == nullptr; ++number)
      steps(context, Tile(number, context, nullptr));
    return;
  }
  Index started = 0, finished = 0;
  bool has_failed = false;
  context.executor().run(count, [&](Index task, int thread) {
    // An executor starts its tasks in any order, but a tile may only wait for one that has started.
    const Index number = takes_turns ? __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED) : task;
    Context alone(nullptr, reinterpret_cast<std::byte*>(context.scratch(thread)));
    const Tile tile(number, alone, takes_turns ? &finished : nullptr);
    if (!__atomic_load_n(&has_failed, __ATOMIC_RELAXED)) steps(alone, tile);
    if (alone.fault() != nullptr) {
      __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
      context.raise(alone.fault(), alone.fault_origin(nullptr));
    }
    if (!takes_turns) return;
    tile.wait_for_turn();
    __atomic_store_n(&finished, number + 1, __ATOMIC_RELEASE);
  });
}

}  // namespace

void Tile::wait_for_turn() const {
  constexpr int kSpins = 4096;
  if (finished_ == nullptr) return;
  for (int spins = 0; __atomic_load_n(finished_, __ATOMIC_ACQUIRE) != number_;) {
    if (spins < kSpins) {
      ++spins;
    } else {
      os::yield_core();
    }
  }
}

void for_each_tile(Context& context, Index count, TileSteps steps) {
  run_tiles(context, count, false, steps);
}

void for_each_tile_in_turn(Context& context, Index count, TileSteps steps) {
  run_tiles(context, count, true, steps);
}

}  // namespace ingot::INGOT_ABI
