// Leases: what they keep alive, what state they start with, and who waits for one.
#include <ingot/pool.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace ingot {
namespace {

struct TestWeights {
  int value = 0;
  const int* data() const { return value == 0 ? nullptr : &value; }
};

/// Its state starts as the weights' value.
struct TestRunner {
  TestRunner(const TestWeights& first, RunnerOptions /*options*/) : weights(&first) {}
  void set_weights(const TestWeights& next) { weights = &next; }
  void reset(std::uint64_t new_seed) {
    state = weights->value;
    seed = new_seed;
  }

  const TestWeights* weights;
  int state = 0;
  std::uint64_t seed = 0;
};

using TestPool = Pool<TestRunner, TestWeights>;

TEST_CASE("old weights last exactly as long as the leases that have them") {
  auto weights = std::make_shared<const TestWeights>(1);
  const std::weak_ptr<const TestWeights> old = weights;
  TestPool pool(std::move(weights));
  auto first = pool.acquire(), second = pool.acquire();
  REQUIRE(!pool.set_weights(TestWeights{2}));
  const auto third = pool.acquire();
  CHECK(first->weights->value == 1);
  CHECK(third->weights->value == 2);

  first = {};
  CHECK(!old.expired());
  second->state = 7;
  second.update_weights();
  CHECK(old.expired());
  CHECK(second->weights->value == 2);
  CHECK(second->state == 7);
}

TEST_CASE("weights that are not loaded never replace good ones") {
  TestPool pool(TestWeights{1});
  CHECK(pool.set_weights(TestWeights()).code() == ErrorCode::kInvalidWeights);
  CHECK(pool.set_weights(std::shared_ptr<const TestWeights>()));
  const auto lease = pool.acquire();
  CHECK(lease->weights->value == 1);
}

TEST_CASE("a runner is used again, with fresh state and another seed") {
  TestPool pool(TestWeights{1}, {.runner = {.seed = 40}});
  auto lease = pool.acquire();
  const TestRunner* runner = &*lease;
  CHECK(lease->seed == 40);
  lease->state = 7;
  lease = {};
  REQUIRE(!pool.set_weights(TestWeights{2}));
  lease = pool.acquire();
  CHECK(&*lease == runner);
  CHECK(lease->state == 2);
  CHECK(lease->seed == 41);
}

TEST_CASE("a lease may outlive its pool") {
  const auto lease = TestPool(TestWeights{3}).acquire();
  CHECK(lease->weights->value == 3);
}

TEST_CASE("a full pool makes callers wait, or turns them down") {
  TestPool pool(TestWeights{1}, {.max_runners = 1});
  auto only = pool.try_acquire();
  REQUIRE(only);
  CHECK(!pool.try_acquire());

  const TestRunner* runner = &*only;
  int turns = 0;  // The lease is its only lock.
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int turn = 0; turn < 100; ++turn) {
        const auto lease = pool.acquire();
        const int before = turns;
        std::this_thread::yield();
        turns = before + (&*lease == runner ? 1 : 0);
      }
    });
  }
  only = {};
  callers.clear();
  CHECK(turns == 400);
}

}  // namespace
}  // namespace ingot
