// Includes the file named by INGOT_TARGET_SOURCE once for each instruction set, inside that set's
// region. A file names itself, and tells the two roles apart by whether INGOT_TARGET is defined.
#include <ingot/cpu/prelude.h>

#define INGOT_TARGET 1
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 2
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 3
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 4
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 5
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 6
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 7
#include <ingot/cpu/one_target.h>
#define INGOT_TARGET 8
#include <ingot/cpu/one_target.h>

#undef INGOT_TARGET_SOURCE
