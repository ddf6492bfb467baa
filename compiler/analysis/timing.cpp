#include "compiler/analysis/timing.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

using Clock = std::chrono::steady_clock;

/// Reading the clock takes some 30 ns, which is under 0.1% of a batch this long.
constexpr double kShortestBatchSeconds = 50e-6;
constexpr std::size_t kFewestSamples = 3;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Sampler {
 public:
  explicit Sampler(const Subject& subject) : subject_(subject) {}

  /// The seconds per call of one batch without a failure.
  double sample() {
    for (bool is_fresh = false;; is_fresh = true) {
      const Clock::time_point start = Clock::now();
      const std::int64_t done = subject_.call(batch_);
      const double elapsed = seconds_since(start);
      if (done == batch_) return record(elapsed);
      if (is_fresh) {
        invariant(done > 0, "a call that had succeeded fails after a reset");
        batch_ = longest_batch_ = done;
      }
      subject_.restart();
    }
  }

  std::int64_t take_count() { return std::exchange(calls_, 0); }

 private:
  double record(double elapsed) {
    const double each = elapsed / static_cast<double>(batch_);
    calls_ += batch_;
    if (elapsed < kShortestBatchSeconds) batch_ = std::min(2 * batch_, longest_batch_);
    return each;
  }

  const Subject& subject_;
  std::int64_t batch_ = 1, longest_batch_ = 1 << 20, calls_ = 0;
};

}  // namespace

Timing time_calls(const Subject& subject, double seconds) {
  Sampler sampler(subject);
  const Clock::time_point warm_up = Clock::now();
  do {
    sampler.sample();
  } while (seconds_since(warm_up) < seconds / 10);
  sampler.take_count();

  std::vector<double> samples;
  const Clock::time_point start = Clock::now();
  while (samples.size() < kFewestSamples || seconds_since(start) < seconds) {
    samples.push_back(sampler.sample() * 1e6);
  }
  std::ranges::sort(samples);
  return {.minimum = samples.front(),
          .median = samples[samples.size() / 2],
          .percentile_90 = samples[samples.size() * 9 / 10],
          .calls = sampler.take_count()};
}

}  // namespace ingot::compiler
