// Closes the region that target_begin.h opened.
#ifdef INGOT_TARGET_FEATURES
INGOT_END_FEATURES
#undef INGOT_TARGET_FEATURES
#endif
