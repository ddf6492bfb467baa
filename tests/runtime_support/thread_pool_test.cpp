// The thread pool, and loops that are split over it.
#include <ingot/cpu/parallel.h>
#include <ingot/thread_pool.h>

#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cfenv>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

namespace ingot {
namespace {

/// Whether each task ran once, and no two shared a thread number at the same time.
bool runs_each_task_once(ThreadPool& pool, Index count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<int>> users(pool.threads());
  pool.run(count, [&](Index index, int thread) {
    runs[index] += ++users.at(thread);
    --users[thread];
  });
  return std::ranges::count(runs, 1) == count;
}

TEST_CASE("a pool runs each task once") {
  for (const int threads : {0, 1, 2, 7}) {
    ThreadPool pool(threads);
    CHECK(pool.threads() == std::max(threads, 1));
    for (Index round = 0; round < 300; ++round) REQUIRE(runs_each_task_once(pool, round % 40));
  }
}

TEST_CASE("every task runs in the floating-point mode of its caller") {
  ThreadPool pool(3);
  for (const int rounding : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    std::atomic<int> arrived = 0, rounded_up = 0;
    pool.run(3, [&](Index, int) {
      const volatile float tiny = 1e-20F;
      if (1.0F + tiny > 1.0F) ++rounded_up;
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    CHECK(rounded_up == (rounding == FE_UPWARD ? 3 : 0));
  }
}

TEST_CASE("workers that fell asleep wake for the next job") {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  // Each task waits for the others, so the job ends only if all three threads take part.
  std::atomic<int> arrived = 0;
  pool.run(3, [&](Index, int) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  CHECK(arrived == 3);
}

TEST_CASE("several callers may share a pool") {
  ThreadPool pool(2);
  std::atomic<int> failures = 0;
  const auto call = [&] {
    for (int round = 0; round < 200; ++round) failures += runs_each_task_once(pool, 9) ? 0 : 1;
  };
  std::thread other(call);
  call();
  other.join();
  CHECK(failures == 0);
}

TEST_CASE("a child process can use and destroy a pool that was busy at the fork") {
  std::optional<ThreadPool> pool(3);
  std::atomic<bool> stops = false;
  std::thread other([&] {
    while (!stops) runs_each_task_once(*pool, 9);
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      const bool is_right = round % 2 == 0 || runs_each_task_once(*pool, 9);
      pool.reset();
      _exit(is_right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  stops = true;
  other.join();
}

TEST_CASE("a parallel loop covers its range once, whatever its items cost") {
  ThreadPool pool(3);
  Context context(&pool, nullptr);
  for (const Index count : {0, 1, 2, 5, 100, 100001}) {
    for (const Index cost : {Index{0}, Index{1}, Index{1000}, Index{1} << 40}) {
      std::vector<int> visits(count);
      parallel_for(context, count, cost, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) ++visits[i];
      });
      CHECK(std::ranges::count(visits, 1) == count);
    }
  }
}

}  // namespace
}  // namespace ingot
