// Turns parallel loops and branches into tasks.
#include <ingot/cpu/parallel.h>

namespace ingot::INGOT_ABI {

void run_branches(Context& context, std::initializer_list<FunctionRef<void(Context&)>> branches) {
  if (context.threads() == 1) {
    for (const auto& branch : branches) branch(context);
    return;
  }
  context.executor().run(static_cast<Index>(branches.size()), [&](Index branch, int thread) {
    Context alone(nullptr, reinterpret_cast<std::byte*>(context.scratch(thread)));
    branches.begin()[branch](alone);
  });
}

void parallel_ranges(Context& context, Index count, std::int64_t cost_per_item,
                     FunctionRef<void(Index, Index, int)> body) {
  // Several tasks for each thread let the others take over from one that the OS holds up.
  constexpr Index kTasksPerThread = 4;
  const Index threads = context.threads();
  const Index items_per_task = max(kMinTaskCost / max(cost_per_item, 1), 1);
  Index tasks = min(count / items_per_task, threads * kTasksPerThread);
  if (threads == 1 || tasks <= 1) {
    if (count > 0) body(0, count, 0);
    return;
  }
  if (tasks > threads && tasks < count) tasks -= tasks % threads;
  context.executor().run(tasks, [&](Index task, int thread) {
    body(share_of(count, task, tasks), share_of(count, task + 1, tasks), thread);
  });
}

}  // namespace ingot::INGOT_ABI
