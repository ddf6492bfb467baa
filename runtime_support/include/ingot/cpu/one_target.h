// One turn of for_each_target.h. A free row expands to nothing.
#if INGOT_TARGET_ROW(INGOT_SWITCH_IN) + 0
#include <ingot/cpu/target_begin.h>
#include INGOT_TARGET_SOURCE
#include <ingot/cpu/target_end.h>
#endif
#undef INGOT_TARGET
