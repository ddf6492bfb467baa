// Includes the file named by INGOT_TARGET_SOURCE once for each instruction set, inside that set's
// region. A file names itself, and tells the two roles apart by whether INGOT_TARGET is defined.
#include <ingot/cpu/prelude.h>

#if INGOT_WITH_PORTABLE
#define INGOT_TARGET INGOT_ISA_PORTABLE
#include <ingot/cpu/target_begin.h>
#include INGOT_TARGET_SOURCE
#include <ingot/cpu/target_end.h>
#undef INGOT_TARGET
#endif

#if INGOT_WITH_NEON
#define INGOT_TARGET INGOT_ISA_NEON
#include <ingot/cpu/target_begin.h>
#include INGOT_TARGET_SOURCE
#include <ingot/cpu/target_end.h>
#undef INGOT_TARGET
#endif

#if INGOT_WITH_AVX2
#define INGOT_TARGET INGOT_ISA_AVX2
#include <ingot/cpu/target_begin.h>
#include INGOT_TARGET_SOURCE
#include <ingot/cpu/target_end.h>
#undef INGOT_TARGET
#endif

#if INGOT_WITH_AVX512
#define INGOT_TARGET INGOT_ISA_AVX512
#include <ingot/cpu/target_begin.h>
#include INGOT_TARGET_SOURCE
#include <ingot/cpu/target_end.h>
#undef INGOT_TARGET
#endif

#undef INGOT_TARGET_SOURCE
