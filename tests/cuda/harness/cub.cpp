// The work of the stand-in for CUB's radix sort.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "calls.h"
#include "launch.h"
#include "memory.h"
#include "streams.h"

namespace emulator {

cudaError_t sort_pairs(Pairs from, Pairs to, int count, int bits, cudaStream_t stream) {
  const auto work = [=, device = current_device()] {
    for (const Pairs& pairs : {from, to}) {
      require_device_range("CUB's keys", pairs.keys, count * sizeof *pairs.keys, device);
      require_device_range("CUB's values", pairs.values, count * sizeof *pairs.values, device);
    }
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int at) { return from.keys[at] << (64 - bits); });
    for (int at = 0; at < count; ++at) {
      to.keys[at] = from.keys[order[at]];
      to.values[at] = from.values[order[at]];
    }
    std::memset(from.keys, kPoison, count * sizeof *from.keys);
    std::memset(from.values, kPoison, count * sizeof *from.values);
  };
  return counted_call(cudaErrorUnknown, [&] { return enqueue_on_device(stream, work); });
}

}  // namespace emulator
