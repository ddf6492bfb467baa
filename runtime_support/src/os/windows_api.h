// Includes <windows.h> on Windows, without the macros that would break other code.
#ifndef INGOT_WINDOWS_API_H
#define INGOT_WINDOWS_API_H

#include <ingot/os/platform.h>

#if INGOT_HAS_OS && defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>
#endif

#endif
