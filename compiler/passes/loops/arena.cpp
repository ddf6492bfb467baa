#include "compiler/passes/loops/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <unordered_map>

namespace ingot::compiler {
namespace {

/// A buffer at the hinted sizes.
struct Box {
  Placement* placement;
  std::int64_t bytes, offset = 0;

  std::int64_t end() const { return offset + bytes; }
};

/// The boxes of a list that have been added so far, by their lifetimes.
class Timeline {
 public:
  explicit Timeline(const std::vector<Box>& boxes) : boxes_(boxes) {}

  void add(std::size_t box) {
    const Placement& life = *boxes_[box].placement;
    for (int span = life.first / kSpanSteps; span <= life.last / kSpanSteps; ++span)
      spans_[span].push_back(box);
  }

  /// Those that are live at some time when this one is.
  std::vector<std::size_t> met_by(std::size_t box) {
    const Placement& life = *boxes_[box].placement;
    std::vector<std::size_t> met;
    for (int span = life.first / kSpanSteps; span <= life.last / kSpanSteps; ++span) {
      for (const std::size_t other : spans_[span]) {
        const int first = std::max(life.first, boxes_[other].placement->first);
        const int last = std::min(life.last, boxes_[other].placement->last);
        if (first <= last && first / kSpanSteps == span) met.push_back(other);
      }
    }
    return met;
  }

 private:
  static constexpr int kSpanSteps = 64;

  const std::vector<Box>& boxes_;
  std::unordered_map<int, std::vector<std::size_t>> spans_;
};

/// Puts each box in turn into the tightest gap that those before it leave. Returns the height.
std::int64_t place_in_order(std::vector<Box>& boxes) {
  std::int64_t height = 0;
  Timeline placed(boxes);
  for (std::size_t number = 0; number < boxes.size(); placed.add(number++)) {
    Box* box = &boxes[number];
    std::vector<std::pair<std::int64_t, std::int64_t>> taken;
    for (const std::size_t other : placed.met_by(number))
      taken.emplace_back(boxes[other].offset, boxes[other].end());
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

/// Takes maxima of offsets. One that depends on the sizes is named, and computed once a call.
class Maxima {
 public:
  explicit Maxima(MemoryPlan& plan) : plan_(plan) {}

  Sym of(std::vector<Sym> values) {
    // From the top down, so that most are covered at once.
    std::ranges::sort(values, std::greater{},
                      [](Sym value) { return std::pair(value.hint(), value.id()); });
    values.erase(std::unique(values.begin(), values.end()), values.end());
    std::vector<Sym> rivals;
    for (const Sym value : values) {
      if (std::ranges::any_of(rivals, [&](Sym rival) { return covers(rival, value); })) continue;
      std::erase_if(rivals, [&](Sym rival) { return covers(value, rival); });
      rivals.push_back(value);
    }
    if (rivals.size() <= 1) return rivals.empty() ? 0 : rivals[0];
    std::ranges::sort(rivals, {}, &Sym::id);
    const Sym named = derive(plan_, "offset",
                             std::accumulate(rivals.begin() + 1, rivals.end(), rivals[0],
                                             [](Sym a, Sym b) { return max(a, b); }));
    operands_[*named.symbol()] = rivals;
    return named;
  }

 private:
  /// Whether `upper` is never below `lower`, looking a few maxima deep into both.
  bool covers(Sym upper, Sym lower) {
    // The search branches at every maximum. Giving up only leaves a formula longer.
    steps_left_ = 24;
    return covers(upper, lower, 4);
  }

  bool covers(Sym upper, Sym lower, int depth) {
    if (upper.hint() < lower.hint() || --steps_left_ < 0) return false;
    if (known_le(lower, upper)) return true;
    const Sym margin = upper - lower;
    if (depth == 0 || margin.symbols().empty()) return false;
    const auto newest = std::ranges::find_if(margin.symbols().rbegin(), margin.symbols().rend(),
                                             [&](Symbol s) { return operands_.contains(s); });
    if (newest == margin.symbols().rend()) return false;
    const auto holds_for = [&](Sym operand) {
      return steps_left_ > 0 && covers(substitute(margin, {{*newest, operand}}), 0, depth - 1);
    };
    const std::vector<Sym>& operands = operands_.at(*newest);
    return stride_along(margin, *newest)->hint() > 0 ? std::ranges::any_of(operands, holds_for)
                                                     : std::ranges::all_of(operands, holds_for);
  }

  MemoryPlan& plan_;
  std::map<Symbol, std::vector<Sym>> operands_;
  int steps_left_ = 0;
};

}  // namespace

Sym derive(MemoryPlan& plan, const std::string& stem, Sym value) {
  const auto known = std::ranges::find(plan.derived, value, &std::pair<Symbol, Sym>::second);
  if (known != plan.derived.end()) return known->first;
  const auto earlier = std::ranges::count_if(
      plan.derived, [&](const auto& entry) { return entry.first->name.starts_with(stem); });
  const Symbol symbol =
      Symbol::size(stem + std::to_string(earlier + 1), {0, Range::kInfinity}, value.hint());
  plan.derived.emplace_back(symbol, value);
  return symbol;
}

PackedArena pack_arena(const std::vector<Placement*>& placements, MemoryPlan& plan) {
  std::vector<Box> boxes;
  for (Placement* placement : placements)
    boxes.push_back({placement, std::max(placement->bytes.hint(), kAlignment)});
  const std::int64_t peak = peak_live_bytes(boxes);
  boxes = pack(std::move(boxes), peak);

  // Each buffer rests on those that are below it at the hinted sizes, whatever the sizes are.
  std::ranges::stable_sort(boxes, {}, &Box::offset);
  Maxima maxima(plan);
  std::vector<Sym> ends;
  Timeline placed(boxes);
  for (std::size_t number = 0; number < boxes.size(); placed.add(number++)) {
    std::vector<Sym> below;
    for (const std::size_t other : placed.met_by(number)) below.push_back(ends[other]);
    Placement& placement = *boxes[number].placement;
    placement.offset = maxima.of(below);
    ends.push_back(placement.offset + placement.bytes);
  }
  return {maxima.of(ends), peak};
}

}  // namespace ingot::compiler
