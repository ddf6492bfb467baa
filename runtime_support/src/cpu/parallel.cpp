// Chooses how many tasks a parallel loop becomes.
#include <ingot/cpu/parallel.h>

namespace ingot::INGOT_ABI {

void parallel_ranges(Context& context, Index count, Index cost_per_item,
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
    body(count * task / tasks, count * (task + 1) / tasks, thread);
  });
}

}  // namespace ingot::INGOT_ABI
