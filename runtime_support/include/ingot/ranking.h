// Orders floats with vectors, by counting the keys that go before each. See sort.h for the order.
#ifndef INGOT_RANKING_H
#define INGOT_RANKING_H

#include <ingot/index.h>

namespace ingot::INGOT_ABI {

/// Writes the positions of the keys in order, equal ones as they come. False, with nothing written,
/// if there are so many that a radix sort is faster.
bool sort_by_counting(const float* keys, Index length, bool descending, std::int64_t* order);

/// The same for the first `count`. It also gives up where two of those and the next are equal.
bool top_by_counting(const float* keys, Index length, bool descending, Index count,
                     std::int64_t* order);

}  // namespace ingot::INGOT_ABI

#endif
