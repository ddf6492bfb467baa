// Splits a loop over the threads of a call.
#ifndef INGOT_CPU_PARALLEL_H
#define INGOT_CPU_PARALLEL_H

#include <ingot/cpu/context.h>
#include <ingot/function_ref.h>
#include <ingot/index.h>

#include <initializer_list>

namespace ingot::INGOT_ABI {

/// The multiply-adds of a tuned kernel that repay a thread: some ten microseconds, against about
/// one for the hand-over and several to move operands between cores.
constexpr Index kMinThreadWork = Index{1} << 19;
/// The same for a loop, in scalar operations. It moves more data for each.
constexpr Index kMinTaskCost = Index{1} << 17;

/// Where part `part` of `parts` equal ones starts among `count` items.
constexpr Index share_of(Index count, Index part, Index parts) {
  return static_cast<Index>(std::int64_t{count} * part / parts);
}

void run_branches(Context& context, std::initializer_list<FunctionRef<void(Context&)>> branches);

/// Runs each branch on some thread, with a context that has that thread alone.
template <typename... Branches>
void side_by_side(Context& context, const Branches&... branches) {
  run_branches(context, {branches...});
}

/// The part of parallel_for that needs no inlining.
void parallel_ranges(Context& context, Index count, std::int64_t cost_per_item,
                     FunctionRef<void(Index begin, Index end, int thread)> body);

/// Calls `body(begin, end)` on disjoint, non-empty ranges that cover [0, count). `cost_per_item` is
/// roughly in scalar operations; work too small to repay a wake-up stays on the calling thread.
template <typename Body>
void parallel_for(Context& context, Index count, std::int64_t cost_per_item, const Body& body) {
  if (count <= 0) return;
  if (context.threads() == 1 || count <= 2 * kMinTaskCost / max(cost_per_item, 1)) {
    body(Index{0}, count);
    return;
  }
  parallel_ranges(context, count, cost_per_item,
                  [&](Index begin, Index end, int /*thread*/) { body(begin, end); });
}

}  // namespace ingot::INGOT_ABI

#endif
