// Arithmetic on words of four bytes or two 16-bit numbers, by Arm's DSP instructions.
#ifndef INGOT_SRC_CPU_SHORT_PAIRS_H
#define INGOT_SRC_CPU_SHORT_PAIRS_H

#include <cstdint>

#include "cpu/compact_layers.h"

#if INGOT_WITH_DSP
namespace ingot::INGOT_ABI::dsp {

/// Bytes 0 and 2 of a word, and bytes 1 and 3.
struct Pairs {
  std::uint32_t even, odd;
};

inline Pairs unsigned_pairs(std::uint32_t bytes) {
  Pairs pairs;
  __asm__("uxtb16 %0, %1" : "=r"(pairs.even) : "r"(bytes));
  __asm__("uxtb16 %0, %1, ror #8" : "=r"(pairs.odd) : "r"(bytes));
  return pairs;
}

inline Pairs signed_pairs(std::uint32_t bytes) {
  Pairs pairs;
  __asm__("sxtb16 %0, %1" : "=r"(pairs.even) : "r"(bytes));
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(pairs.odd) : "r"(bytes));
  return pairs;
}

/// Of unsigned bytes, each with a half of `shifts` added.
inline Pairs shifted_pairs(std::uint32_t bytes, std::uint32_t shifts) {
  Pairs pairs;
  __asm__("uxtab16 %0, %2, %1" : "=r"(pairs.even) : "r"(bytes), "r"(shifts));
  __asm__("uxtab16 %0, %2, %1, ror #8" : "=r"(pairs.odd) : "r"(bytes), "r"(shifts));
  return pairs;
}

/// Adds all four products.
inline void add_dot_product(std::int32_t& sum, Pairs a, Pairs b) {
  __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a.even), "r"(b.even));
  __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a.odd), "r"(b.odd));
}

/// Adds each product to the sum of its own byte.
inline void add_products(std::int32_t (&sums)[4], Pairs a, Pairs b) {
  __asm__("smlabb %0, %1, %2, %0" : "+r"(sums[0]) : "r"(a.even), "r"(b.even));
  __asm__("smlabb %0, %1, %2, %0" : "+r"(sums[1]) : "r"(a.odd), "r"(b.odd));
  __asm__("smlatt %0, %1, %2, %0" : "+r"(sums[2]) : "r"(a.even), "r"(b.even));
  __asm__("smlatt %0, %1, %2, %0" : "+r"(sums[3]) : "r"(a.odd), "r"(b.odd));
}

}  // namespace ingot::INGOT_ABI::dsp
#endif

#endif
