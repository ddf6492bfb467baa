// Measures how long a call takes.
#pragma once

#include <cstdint>
#include <functional>

namespace ingot::compiler {

struct Subject {
  /// Makes up to `count` calls, stops at one that fails, and gives the number that succeeded.
  std::function<std::int64_t(std::int64_t count)> call;
  /// Starts afresh after a failure, as when a cache is full. A call must succeed after it.
  std::function<void()> restart;
};

/// Of one call, in microseconds. Where calls are batched, a sample is the mean of its batch.
struct Timing {
  double minimum = 0, median = 0, percentile_90 = 0;
  std::int64_t calls = 0;
};

/// Warms up for a tenth of `seconds`, then measures for `seconds`, and for at least three samples.
Timing time_calls(const Subject& subject, double seconds);

}  // namespace ingot::compiler
