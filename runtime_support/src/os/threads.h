// Starting threads, and counting the CPUs for them, on each operating system.
#ifndef INGOT_SRC_OS_THREADS_H
#define INGOT_SRC_OS_THREADS_H

#include <ingot/index.h>

#include <cstdint>

#include "os/cgroup.h"
#include "os/windows_api.h"

#if INGOT_HAS_THREADS
#ifdef _WIN32
#include <process.h>
#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace ingot::INGOT_ABI::os {

/// Unlike std::thread, it needs no exception to say that it could not start.
class SystemThread {
 public:
#ifdef _WIN32
  template <void (*kMain)(void*)>
  bool start(void* argument) {
    handle_ =
        reinterpret_cast<HANDLE>(_beginthreadex(nullptr, 0, enter<kMain>, argument, 0, nullptr));
    return handle_ != nullptr;
  }

  void join() const {
    WaitForSingleObject(handle_, INFINITE);
    CloseHandle(handle_);
  }

 private:
  template <void (*kMain)(void*)>
  static unsigned __stdcall enter(void* argument) {
    kMain(argument);
    return 0;
  }

  HANDLE handle_ = nullptr;
#else
  template <void (*kMain)(void*)>
  bool start(void* argument) {
    return pthread_create(&handle_, nullptr, enter<kMain>, argument) == 0;
  }

  void join() const { pthread_join(handle_, nullptr); }

 private:
  template <void (*kMain)(void*)>
  static void* enter(void* argument) {
    kMain(argument);
    return nullptr;
  }

  pthread_t handle_{};
#endif
};

/// How this thread rounds, and whether it flushes subnormal numbers to zero.
inline std::uint64_t floating_point_mode() {
  std::uint64_t mode = 0;
#if defined(__x86_64__) || defined(__i386__)
  constexpr unsigned kStatusFlags = 0x3f;
  mode = __builtin_ia32_stmxcsr() & ~kStatusFlags;
#elif defined(__aarch64__)
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#elif defined(__arm__) && defined(__ARM_FP)
  constexpr unsigned kModeBits = 0x07c00000;
  unsigned word = 0;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(word));
  mode = word & kModeBits;
#elif defined(__riscv_flen)
  unsigned long rounding = 0;
  __asm__ volatile("frrm %0" : "=r"(rounding));
  mode = rounding;
#endif
  return mode;
}

inline void set_floating_point_mode(std::uint64_t mode) {
  if (mode == floating_point_mode()) return;
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
#elif defined(__aarch64__)
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#elif defined(__arm__) && defined(__ARM_FP)
  __asm__ volatile("vmsr fpscr, %0" : : "r"(static_cast<unsigned>(mode)));
#elif defined(__riscv_flen)
  __asm__ volatile("fsrm %0" : : "r"(static_cast<unsigned long>(mode)));
#endif
}

/// Tells the core that this thread is only waiting.
inline void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/// Given the process's affinity mask and its cgroup's quota.
inline Index usable_cpus() {
#ifdef _WIN32
  // The mask is empty for a process that runs in several groups of processors.
  DWORD_PTR allowed = 0, all = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != 0)
    return __builtin_popcountll(allowed);
  SYSTEM_INFO system = {};
  GetSystemInfo(&system);
  return static_cast<Index>(system.dwNumberOfProcessors);
#else
  Index count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) count = CPU_COUNT(&allowed);
  if (const Index quota = cgroup_cpus(""); quota > 0) count = min(count, quota);
#endif
  return count;
#endif
}

}  // namespace ingot::INGOT_ABI::os
#endif

#endif
