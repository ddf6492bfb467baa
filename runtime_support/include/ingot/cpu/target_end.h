// Closes the region that target_begin.h opened. INGOT_TARGET must still have the same value.
#if INGOT_TARGET == INGOT_ISA_AVX2 || INGOT_TARGET == INGOT_ISA_AVX512
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

#undef INGOT_TARGET_NAMESPACE
