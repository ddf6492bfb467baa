// What the CPU in hand can do, as it or its operating system says.
#ifndef INGOT_SRC_OS_PROCESSOR_H
#define INGOT_SRC_OS_PROCESSOR_H

#include <ingot/os/platform.h>
#include <ingot/version.h>

namespace ingot::INGOT_ABI::os {

struct Processor {
  bool is_amd = false;
  /// With FMA and F16C; with VL, BW and DQ. The operating system saves their registers.
  bool avx2 = false, avx512 = false;
  bool avx2_int8 = false, avx512_int8 = false, avx512_bf16 = false;
  bool neon = false, neon_int8 = false, neon_int8_matrices = false, neon_bf16 = false;
};

/// It may take microseconds, so keep the answer.
Processor find_processor();

}  // namespace ingot::INGOT_ABI::os

#endif
