// Splits a loop over the threads of a call.
#ifndef INGOT_CPU_PARALLEL_H
#define INGOT_CPU_PARALLEL_H

#include <ingot/cpu/context.h>
#include <ingot/function_ref.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// A task of fewer scalar operations costs more in hand-over and cache misses than it saves.
constexpr Index kMinTaskCost = Index{1} << 15;

/// The part of parallel_for that needs no inlining.
void parallel_ranges(Context& context, Index count, Index cost_per_item,
                     FunctionRef<void(Index begin, Index end, int thread)> body);

/// Calls `body(begin, end)` on disjoint, non-empty ranges that cover [0, count). `cost_per_item` is
/// roughly in scalar operations; work too small to repay a wake-up stays on the calling thread.
template <typename Body>
void parallel_for(Context& context, Index count, Index cost_per_item, const Body& body) {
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
