// The default executor.
#ifndef INGOT_THREAD_POOL_H
#define INGOT_THREAD_POOL_H

#include <ingot/executor.h>

namespace ingot::INGOT_ABI {

/// Workers spin for a moment after each job, since the next kernel is microseconds away, then
/// sleep. After a fork, the child's first job starts workers of its own.
class ThreadPool final : public Executor {
 public:
  /// `threads` includes the caller of run(). If the system refuses a thread, the pool has fewer.
  explicit ThreadPool(int threads);
  ~ThreadPool() override;

  int threads() const override { return threads_; }

  /// Allocates nothing. Concurrent callers take turns, so a task must not call run() on its pool.
  /// Every task runs in the caller's floating-point mode.
  void run(Index count, FunctionRef<void(Index index, int thread)> task) override;

 private:
  class Workers;
  Workers* live_workers();

  Workers* workers_ = nullptr;
  int threads_ = 1;
};

/// How many CPUs this process may keep busy, given its affinity mask and its cgroup's quota.
int default_thread_count();

}  // namespace ingot::INGOT_ABI

#endif
