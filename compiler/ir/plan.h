// The Plan IR: the Loops program with an address for every buffer.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Of every buffer that Ingot places, in bytes: a cache line, and the widest vector.
constexpr std::int64_t kAlignment = 64;

/// The bound of a size that depends on data is a worst case. One beyond this is not reserved.
constexpr std::int64_t kMaxSpeculativeBytes = std::int64_t{256} << 20;

/// Where a temporary or an output lives during a call.
struct Placement {
  /// kHeap is for a size that depends on data and has no bound. Such a buffer is allocated just
  /// before step `first`, and again whenever that step repeats. Each thread has a kTile of its own.
  enum class Region : std::uint8_t { kArena, kOutputs, kHeap, kTile };
  Region region = Region::kArena;
  Sym offset;  ///< In bytes; for kHeap, the number of the heap slot.
  Sym bytes;   ///< Reserved: aligned, and enough for any value of the data-dependent sizes.
  /// The lifetime, inclusive, numbering steps from 0 as `for_each_step` visits them.
  int first = 0, last = 0;
};

/// Offsets and totals depend only on the signature's symbols and on `derived`.
struct MemoryPlan {
  /// Symbols to compute, in order, once the inputs are checked.
  std::vector<std::pair<Symbol, Sym>> derived;
  std::unordered_map<const Buffer*, Placement> placements;
  Sym arena_bytes, output_bytes, tile_bytes;
  int heap_slots = 0;
  /// The most bytes of the arena that are live at once, at the hinted sizes.
  std::int64_t peak_live_bytes = 0;
};

struct Plan {
  Program program;
  std::vector<MemoryPlan> memory;  ///< Parallel to program.functions.
  /// Parallel to program.weights and program.state. A weight's offset counts from the start of the
  /// weights file's data.
  std::vector<std::int64_t> weight_offsets, state_offsets;
  std::int64_t weight_bytes = 0;
  /// Zero without state. Otherwise the model's identity follows the tensors.
  std::int64_t state_bytes = 0;
  /// Whether each buffer of the arena has a gap after it, and the source shows AddressSanitizer so.
  bool guards_arena = false;
  /// Of the graph as it was read, which identifies the model.
  std::uint64_t graph_hash = 0;
};

std::string to_string(const Plan& plan);
/// Also checks, at the hinted sizes, that no two buffers share memory while both are live.
void verify(const Plan& plan);

}  // namespace ingot::compiler
