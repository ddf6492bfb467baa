// Finds each buffer's lifetime and greatest size, and gives it an address.
#include <ingot/index.h>

#include <algorithm>
#include <map>

#include <ingot/state.h>
#include "compiler/ir/error.h"
#include "compiler/passes/loops/arena.h"
#include "compiler/passes/loops/loop_passes.h"

namespace ingot::compiler {
namespace {

constexpr std::int64_t kGuardGap = 4 * kAlignment;

class FunctionPlanner {
 public:
  FunctionPlanner(const Function& function, std::int64_t alignment, std::int64_t gap)
      : function_(function), alignment_(alignment), gap_(gap) {}

  MemoryPlan plan() && {
    scan(function_.steps);
    // What has been saved is needed if the very last step fails.
    for_each_step(function_.steps, [&](const Step& step) {
      if (!std::holds_alternative<Save>(step.action)) return;
      for (const Pointer* pointer : pointers_of(step)) touch(pointer->buffer, next_position_ - 1);
    });
    for (const Buffer* output : function_.outputs) {
      if (output && !plan_.placements.contains(output)) touch(output, 0);
    }
    // Inner loops come first. What crosses a loop's boundary has to survive all its iterations.
    for (const auto& [first, last] : loops_) {
      for (auto& [buffer, place] : plan_.placements) {
        if (place.last < first || place.first > last || (place.first > first && place.last <= last))
          continue;
        place.first = std::min(place.first, first);
        place.last = std::max(place.last, last);
      }
    }
    std::vector<Placement*> in_arena, in_tiles;
    for (const Buffer* buffer : buffers_) {
      Placement& placement = plan_.placements.at(buffer);
      choose_region(*buffer, placement);
      if (placement.region == Placement::Region::kArena) in_arena.push_back(&placement);
      if (placement.region == Placement::Region::kTile) in_tiles.push_back(&placement);
    }
    const PackedArena arena = pack_arena(in_arena, plan_);
    plan_.arena_bytes = arena.bytes;
    plan_.peak_live_bytes = arena.peak_live_bytes;
    plan_.tile_bytes = pack_arena(in_tiles, plan_).bytes;
    return std::move(plan_);
  }

 private:
  void touch(const Buffer* buffer, int position) {
    if (buffer->storage != Storage::kTemporary && buffer->storage != Storage::kOutput) return;
    const auto [entry, is_new] = plan_.placements.try_emplace(buffer, Placement{.first = position});
    if (is_new) buffers_.push_back(buffer);
    entry->second.first = std::min(entry->second.first, position);
    entry->second.last = std::max(entry->second.last, position);
  }

  void scan(const Steps& steps) {
    for (const Step& step : steps) {
      const int position = next_position_++;
      const std::vector<const Steps*> blocks = blocks_of(step);
      if (const auto* bind = std::get_if<Bind>(&step.action)) note_limit(*bind);
      if (blocks.empty()) {
        const Accesses accesses = accesses_of(step);
        for (const Buffer* buffer : accesses.reads) touch(buffer, position);
        for (const Buffer* buffer : accesses.writes) touch(buffer, position);
        continue;
      }
      for (const Steps* block : blocks) scan(*block);
      if (std::holds_alternative<SideBySide>(step.action)) {
        // Any of its steps may run first or last, so what one uses is live throughout.
        const Accesses accesses = accesses_of(step);
        for (const auto* buffers : {&accesses.reads, &accesses.writes}) {
          for (const Buffer* buffer : *buffers) {
            touch(buffer, position);
            touch(buffer, next_position_ - 1);
          }
        }
        continue;
      }
      if (const auto* tiles = std::get_if<Tiles>(&step.action)) {
        loops_.emplace_back(position, next_position_ - 1);
        if (tiles->is_threaded()) threaded_.push_back(loops_.back());
        continue;
      }
      const bool repeats = std::holds_alternative<Repeat>(step.action);
      if (repeats) loops_.emplace_back(position, next_position_ - 1);
      for (const Expr read : loads_in(expressions_of(step)[0]))
        touch(read->buffer, repeats ? next_position_ - 1 : position);
    }
  }

  /// Both sides of a branch may bind one symbol.
  void note_limit(const Bind& bind) {
    std::optional<Sym> limit = bind.upper_bound ? bound(*bind.upper_bound) : std::nullopt;
    if (bind.symbol->range.min < 0 && !(bind.upper_bound && known_le(0, *bind.upper_bound)))
      limit.reset();
    const auto [entry, is_new] = limits_.try_emplace(bind.symbol, limit);
    if (!is_new)
      entry->second =
          limit && entry->second ? std::optional(max(*limit, *entry->second)) : std::nullopt;
  }

  /// In terms of the inputs' sizes alone.
  std::optional<Sym> bound(Sym value) const {
    const std::optional<Sym> result = upper_bound(value, [&](Symbol symbol) {
      const auto found = limits_.find(symbol);
      return found == limits_.end() ? std::nullopt : found->second;
    });
    const auto is_input = [&](Symbol symbol) {
      return contains(function_.signature.symbols, symbol);
    };
    const bool is_known = result && !integer(*result)->reads_memory &&
                          std::ranges::all_of(result->symbols(), is_input);
    return is_known ? result : std::nullopt;
  }

  void choose_region(const Buffer& buffer, Placement& placement) {
    const std::optional<Sym> bytes = bound(buffer.bytes());
    const bool is_in_tile = buffer.storage == Storage::kTemporary &&
                            std::ranges::any_of(threaded_, [&](const auto& span) {
                              return placement.first > span.first && placement.last <= span.second;
                            });
    if (is_in_tile) {
      invariant(bytes.has_value(), "a buffer of a tile has no bound");
      placement.region = Placement::Region::kTile;
    } else if (!bytes || (*bytes != buffer.bytes() && bytes->hint() > kMaxSpeculativeBytes)) {
      placement.region = Placement::Region::kHeap;
      placement.offset = plan_.heap_slots++;
      placement.bytes = buffer.bytes();
      return;
    }
    placement.bytes = ceil_div(max(*bytes, 0), alignment_) * alignment_;
    if (buffer.storage != Storage::kOutput) placement.bytes += gap_;
    // Rounded sizes compare with no others anyway, and would make every offset above them long.
    if (placement.bytes != *bytes && !placement.bytes.constant())
      placement.bytes = derive(plan_, "bytes", placement.bytes);
    if (buffer.storage != Storage::kOutput) return;
    placement.region = Placement::Region::kOutputs;
    placement.offset = plan_.output_bytes;
    plan_.output_bytes += placement.bytes;
  }

  const Function& function_;
  std::int64_t alignment_, gap_;
  MemoryPlan plan_;
  std::vector<const Buffer*> buffers_;  ///< In order of first use, for a deterministic plan.
  /// The first and last steps of all that repeats, and of those tiles that threads run at once.
  std::vector<std::pair<int, int>> loops_, threaded_;
  std::map<Symbol, std::optional<Sym>> limits_;
  int next_position_ = 0;
};

template <typename Entry>
std::int64_t lay_end_to_end(const std::vector<Entry>& entries, std::int64_t alignment,
                            std::vector<std::int64_t>& offsets) {
  std::int64_t total = 0;
  for (const Entry& entry : entries) {
    offsets.push_back(total);
    total += round_up(entry.buffer->bytes().constant().value(), alignment);
  }
  return total;
}

}  // namespace

Plan plan_memory(Program program, bool guards_arena) {
  const std::int64_t alignment = program.target.alignment;
  Plan plan{.program = std::move(program), .guards_arena = guards_arena};
  for (const Function& function : plan.program.functions)
    plan.memory.push_back(
        FunctionPlanner(function, alignment, guards_arena ? kGuardGap : 0).plan());
  plan.weight_bytes = lay_end_to_end(plan.program.weights, alignment, plan.weight_offsets);
  plan.state_bytes = lay_end_to_end(plan.program.state, alignment, plan.state_offsets);
  if (plan.state_bytes > 0) plan.state_bytes += kStateIdentityBytes;
  return plan;
}

}  // namespace ingot::compiler
