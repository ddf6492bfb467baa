#include "compiler/passes/loops/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

namespace ingot::compiler {
namespace {

/// A buffer at the hinted sizes.
struct Box {
  Placement* placement;
  std::int64_t bytes, offset = 0;

  std::int64_t end() const { return offset + bytes; }
  bool meets(const Box& other) const {
    return placement->first <= other.placement->last && other.placement->first <= placement->last;
  }
};

/// Puts each box in turn into the tightest gap that those before it leave. Returns the height.
std::int64_t place_in_order(std::vector<Box>& boxes) {
  std::int64_t height = 0;
  for (auto box = boxes.begin(); box != boxes.end(); ++box) {
    std::vector<std::pair<std::int64_t, std::int64_t>> taken;
    for (auto other = boxes.begin(); other != box; ++other) {
      if (box->meets(*other)) taken.emplace_back(other->offset, other->end());
    }
    std::ranges::sort(taken);
    std::int64_t top = 0, best_gap = Range::kInfinity;
    for (const auto& [begin, end] : taken) {
      if (begin - top >= box->bytes && begin - top < best_gap) {
        best_gap = begin - top;
        box->offset = top;
      }
      top = std::max(top, end);
    }
    if (best_gap == Range::kInfinity) box->offset = top;
    height = std::max(height, box->end());
  }
  return height;
}

/// Largest first is usually optimal. Where it is not, the boxes that stick out go first next time.
std::vector<Box> pack(std::vector<Box> boxes, std::int64_t lower_bound) {
  constexpr int kAttempts = 24;
  std::ranges::stable_sort(boxes, std::greater{}, &Box::bytes);
  std::vector<Box> best;
  std::int64_t best_height = Range::kInfinity;
  for (int attempt = 0; attempt < kAttempts && best_height > lower_bound + lower_bound / 50;
       ++attempt) {
    const std::int64_t height = place_in_order(boxes);
    if (height < best_height) {
      best = boxes;
      best_height = height;
    }
    std::ranges::stable_partition(boxes, [&](const Box& box) { return box.end() == height; });
  }
  return best;
}

std::int64_t peak_live_bytes(const std::vector<Box>& boxes) {
  std::map<int, std::int64_t> changes;
  for (const Box& box : boxes) {
    changes[box.placement->first] += box.bytes;
    changes[box.placement->last + 1] -= box.bytes;
  }
  std::int64_t live = 0, peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

/// The greatest of `values`. Where that depends on the sizes, it is named and computed once a call.
Sym greatest(const std::vector<Sym>& values, MemoryPlan& plan) {
  std::vector<Sym> rivals;
  for (const Sym value : values) {
    if (std::ranges::any_of(rivals, [&](Sym rival) { return known_le(value, rival); })) continue;
    std::erase_if(rivals, [&](Sym rival) { return known_le(rival, value); });
    rivals.push_back(value);
  }
  if (rivals.size() <= 1) return rivals.empty() ? 0 : rivals[0];
  std::ranges::sort(rivals, {}, &Sym::id);
  const Sym value = std::accumulate(rivals.begin() + 1, rivals.end(), rivals[0],
                                    [](Sym a, Sym b) { return max(a, b); });
  const auto known = std::ranges::find(plan.derived, value, &std::pair<Symbol, Sym>::second);
  if (known != plan.derived.end()) return known->first;
  const std::string name = "offset" + std::to_string(plan.derived.size() + 1);
  return plan.derived.emplace_back(Symbol::size(name, {0, Range::kInfinity}, value.hint()), value)
      .first;
}

}  // namespace

void pack_arena(const std::vector<Placement*>& placements, MemoryPlan& plan) {
  std::vector<Box> boxes;
  for (Placement* placement : placements)
    boxes.push_back({placement, std::max(placement->bytes.hint(), kAlignment)});
  plan.peak_live_bytes = peak_live_bytes(boxes);
  boxes = pack(std::move(boxes), plan.peak_live_bytes);

  // Each buffer rests on those that are below it at the hinted sizes, whatever the sizes are.
  std::ranges::stable_sort(boxes, {}, &Box::offset);
  std::vector<Sym> ends;
  for (const Box& box : boxes) {
    std::vector<Sym> below;
    for (std::size_t k = 0; k < ends.size(); ++k) {
      if (box.meets(boxes[k])) below.push_back(ends[k]);
    }
    box.placement->offset = greatest(below, plan);
    ends.push_back(box.placement->offset + box.placement->bytes);
  }
  plan.arena_bytes = greatest(ends, plan);
}

}  // namespace ingot::compiler
