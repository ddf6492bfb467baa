#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
namespace {

/// Keeps the FMA units full for a moment, and returns how many operations that took.
double saturate(float seed) {
  constexpr int kSums = 12, kRounds = 20000;
  Vec sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = broadcast(seed * static_cast<float>(i));
  const Vec factor = broadcast(seed);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vec& sum : sums) sum = fma(factor, sum, factor);
  }
  for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  [[maybe_unused]] const volatile float kept = reduce_sum(sums[0]);
  return 2.0 * kSums * kRounds * kLanes;
}

/// Reads several streams at once, as a product does, which keeps more requests in flight than one.
double stream(const float* values, Index count) {
  constexpr int kStreams = 4;
  const Index length = count / kStreams / kLanes * kLanes;
  Vec sums[kStreams] = {};
  for (Index i = 0; i < length; i += kLanes) {
#pragma GCC unroll 4
    for (int j = 0; j < kStreams; ++j) sums[j] += load(values + j * length + i);
  }
  [[maybe_unused]] const volatile float kept = reduce_sum(sums[0] + sums[1] + sums[2] + sums[3]);
  return static_cast<double>(kStreams * length) * sizeof(float);
}

}  // namespace
}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#else
#include "compiler/analysis/ceilings.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#define INGOT_TARGET_SOURCE "compiler/analysis/ceilings.cpp"
#include <ingot/cpu/for_each_target.h>

namespace ingot::compiler {
namespace {

/// `work` takes the numbers of a trial and of a thread, and returns how much it has done.
double best_rate(Executor& executor, int trials, FunctionRef<double(int, Index)> work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> done(executor.threads());
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Clock::time_point start = Clock::now();
    executor.run(executor.threads(), [&](Index task, int) { done[task] = work(trial, task); });
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    best = std::max(best, std::reduce(done.begin(), done.end()) / elapsed.count());
  }
  return best;
}

}  // namespace

double measure_peak_flops(Executor& executor) {
  const volatile float seed = 0.5F;
  return best_rate(executor, 200,
                   [&](int, Index) { return INGOT_FOR_ISA(best_isa(), saturate)(seed); });
}

double measure_memory_bandwidth(Executor& executor) {
  // Each trial takes the next part of 512 MiB, which has long left the cache.
  constexpr Index kParts = 16, kPartFloats = Index{1} << 23;
  const std::vector<float> values(kParts * kPartFloats, 1);
  const Index share = kPartFloats / executor.threads();
  return best_rate(executor, kParts, [&](int trial, Index thread) {
    return INGOT_FOR_ISA(best_isa(), stream)(&values[trial * kPartFloats + thread * share], share);
  });
}

}  // namespace ingot::compiler
#endif
