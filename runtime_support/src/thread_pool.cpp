// A work-stealing pool. Each thread starts on its own share of a job, so that consecutive kernels
// find their data in the same core's cache, and a job never waits for a worker that took no task.
#include <ingot/os/forks.h>
#include <ingot/thread_pool.h>

#include "os/system.h"
#include "os/threads.h"

#if INGOT_HAS_THREADS
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#endif

namespace ingot::INGOT_ABI {

#if INGOT_HAS_THREADS
namespace {

using Task = FunctionRef<void(Index, int)>;

/// Long enough to span the serial steps between two parallel kernels of a call.
constexpr std::int64_t kSpinMicroseconds = 1000;

/// A share's two ends fit one atomic word, so a longer job runs in rounds.
constexpr Index kMaxRound = INT32_MAX;

/// Waits a few microseconds for `ready`, then offers the core to any thread that lacks one.
template <typename Predicate>
bool spin_briefly(const Predicate& ready) {
  for (int attempt = 0; attempt < 256; ++attempt) {
    if (ready()) return true;
    os::relax();
  }
  os::yield_core();
  return false;
}

/// The unclaimed tasks of one thread. Its owner takes from the front and others from the back.
class alignas(128) Share {
 public:
  void assign(std::uint64_t begin, std::uint64_t end) {
    range_.store(end << 32 | begin, std::memory_order_release);
  }

  /// A task's index, or -1 if none is left.
  Index claim(bool from_front) {
    std::uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<Index>(range & kMaxRound);
      const auto end = static_cast<Index>(range >> 32);
      if (begin == end) return -1;
      const std::uint64_t rest = from_front ? range + 1 : range - (std::uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
        return from_front ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<std::uint64_t> range_{0};
};

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : members_(new (std::nothrow) Member[threads]) {
    // Workers read count_ only after a job is published, so it may grow while they start.
    for (; members_ && count_ < threads; ++count_) {
      Member& member = members_[count_];
      member.workers = this;
      member.thread = count_;
      if (!member.handle.start<&enter>(&member)) break;
    }
  }

  ~Workers() {
    stopping_ = true;
    publish();
    for (int thread = 1; thread < count_; ++thread) members_[thread].handle.join();
  }

  int count() const { return count_; }
  /// Whether they are a parent process's. They cannot then be woken, joined or even destroyed.
  bool are_gone() const { return generation_at_start_ != forks_.generation(); }

  void run(Index first, Index count, const Task& task) {
    const std::lock_guard<std::mutex> turn(caller_mutex_);
    task_ = &task;
    first_ = first;
    mode_ = os::floating_point_mode();
    unfinished_.store(count, std::memory_order_relaxed);
    for (int thread = 0; thread < count_; ++thread) {
      members_[thread].share.assign(ceil_div(std::int64_t{count} * thread, count_),
                                    ceil_div(std::int64_t{count} * (thread + 1), count_));
    }
    publish();
    work(0);
    while (!spin_briefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    }
  }

 private:
  struct Member {
    Share share;
    Workers* workers = nullptr;
    int thread = 0;
    os::SystemThread handle;
  };

  static void enter(void* argument) {
    const Member& member = *static_cast<Member*>(argument);
    Workers& workers = *member.workers;
    for (std::uint64_t seen = 0;;) {
      seen = workers.await_job(seen);
      if (workers.stopping_) return;
      workers.work(member.thread);
    }
  }

  void publish() {
    ++generation_;
    if (sleepers_ == 0) return;
    const std::lock_guard<std::mutex> lock(sleep_mutex_);
    wake_.notify_all();
  }

  std::uint64_t await_job(std::uint64_t seen) {
    const auto published = [&] { return generation_ != seen; };
    const auto deadline = os::microseconds() + kSpinMicroseconds;
    while (!spin_briefly(published)) {
      if (os::microseconds() < deadline) continue;
      std::unique_lock<std::mutex> lock(sleep_mutex_);
      ++sleepers_;
      wake_.wait(lock, published);
      --sleepers_;
    }
    return generation_;
  }

  /// A claimed task keeps its job alive, which is what makes task_, first_ and mode_ safe to read.
  void work(int thread) {
    Index finished = 0;
    for (int offset = 0; offset < count_; ++offset) {
      Share& share = members_[(thread + offset) % count_].share;
      for (Index index = 0; (index = share.claim(offset == 0)) >= 0; ++finished) {
        // A result must not depend on which thread computes it.
        if (finished == 0) os::set_floating_point_mode(mode_);
        (*task_)(first_ + index, thread);
      }
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  std::unique_ptr<Member[]> members_;
  int count_ = 1;
  const Forks& forks_ = Forks::of_process();
  const unsigned generation_at_start_ = forks_.generation();
  const Task* task_ = nullptr;
  Index first_ = 0;
  std::uint64_t mode_ = 0;
  std::atomic<std::uint64_t> generation_{0};
  std::atomic<bool> stopping_{false};
  alignas(128) std::atomic<Index> unfinished_{0};
  alignas(128) std::atomic<int> sleepers_{0};
  std::mutex caller_mutex_, sleep_mutex_;
  std::condition_variable wake_;
};

ThreadPool::ThreadPool(int threads) {
  if (threads > 1) workers_ = new (std::nothrow) Workers(threads);
  if (workers_ != nullptr) threads_ = workers_->count();
}

ThreadPool::~ThreadPool() {
  if (workers_ != nullptr && !workers_->are_gone()) delete workers_;
}

ThreadPool::Workers* ThreadPool::live_workers() {
  Workers* workers = __atomic_load_n(&workers_, __ATOMIC_ACQUIRE);
  if (workers == nullptr || !workers->are_gone()) return workers;
  auto* started = new (std::nothrow) Workers(threads_);
  if (__atomic_compare_exchange_n(&workers_, &workers, started, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_ACQUIRE))
    return started;
  delete started;  // Another caller was first.
  return workers;
}

void ThreadPool::run(Index count, Task task) {
  Workers* const workers = live_workers();
  if (workers == nullptr) {
    for (Index index = 0; index < count; ++index) task(index, 0);
    return;
  }
  for (Index left = count; left > 0; left -= kMaxRound)
    workers->run(count - left, min(left, kMaxRound), task);
}

int default_thread_count() { return static_cast<int>(max(os::usable_cpus(), 1)); }

#else

ThreadPool::ThreadPool(int /*threads*/) { static_cast<void>(workers_); }
ThreadPool::~ThreadPool() = default;

void ThreadPool::run(Index count, FunctionRef<void(Index, int)> task) {
  for (Index index = 0; index < count; ++index) task(index, 0);
}

int default_thread_count() { return 1; }

#endif

}  // namespace ingot::INGOT_ABI
