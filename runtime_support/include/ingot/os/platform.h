// What the target offers, and the targets that cannot work. Give every file of a program the same
// values of these macros.
#ifndef INGOT_OS_PLATFORM_H
#define INGOT_OS_PLATFORM_H

#if !defined(__GNUC__) && !defined(__clang__)
#error "Ingot's code needs the vector extensions of GCC or Clang: in Visual Studio, choose clang-cl"
#elif __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Ingot's weights and kernels are little-endian, and this target is not"
#elif __SIZEOF_POINTER__ < 4 || __SIZEOF_INT__ != 4 || __SIZEOF_DOUBLE__ != 8
#error "Ingot's code needs pointers of 32 bits or more, an int of 32 and a double of 64"
#endif

/// Whether there are files, a clock and environment variables.
#ifndef INGOT_HAS_OS
#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32) || defined(__wasi__)
#define INGOT_HAS_OS 1
#else
#define INGOT_HAS_OS 0
#endif
#endif

/// Whether `operator new` may be called. Without it, the caller provides all memory.
#ifndef INGOT_HAS_HEAP
#define INGOT_HAS_HEAP INGOT_HAS_OS
#endif

/// Without threads, a ThreadPool has only its caller's. WebAssembly has them with -pthread.
#ifndef INGOT_HAS_THREADS
#if defined(__wasm__) && !defined(_REENTRANT)
#define INGOT_HAS_THREADS 0
#else
#define INGOT_HAS_THREADS INGOT_HAS_OS
#endif
#endif

#endif
