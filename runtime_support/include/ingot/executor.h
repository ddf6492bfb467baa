// Where a call's parallel work runs.
#ifndef INGOT_EXECUTOR_H
#define INGOT_EXECUTOR_H

#include <ingot/function_ref.h>
#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// Implement this to run a model on a thread pool of your own.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// How many tasks can run at once, the caller's thread included. It never changes.
  virtual int threads() const = 0;

  /// Calls `task(index, thread)` for each index in [0, count) and returns when all are done.
  /// `thread` is in [0, threads()), and no two tasks that run at the same time share it.
  virtual void run(Index count, FunctionRef<void(Index index, int thread)> task) = 0;
};

}  // namespace ingot::INGOT_ABI

#endif
