// Lets what has threads or locks notice that it is now in a child process, which has only one
// thread.
#ifndef INGOT_OS_FORKS_H
#define INGOT_OS_FORKS_H

#include <ingot/os/platform.h>
#include <ingot/version.h>

#if INGOT_HAS_THREADS
#include <mutex>

#if !defined(_WIN32) && !defined(__wasm__)
#include <pthread.h>
#endif

namespace ingot::INGOT_ABI {

class Forks {
 public:
  /// Forks are noticed from the first call on.
  static Forks& of_process() {
    static Forks forks;
#if !defined(_WIN32) && !defined(__wasm__)
    // Unlike the guard of a static variable, this one survives a fork in its midst.
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
      pthread_atfork([] { forks.mutex_.lock(); }, [] { forks.mutex_.unlock(); },
                     [] {
                       ++forks.generation_;
                       forks.mutex_.unlock();
                     });
    });
#endif
    return forks;
  }

  /// One more in a child than in its parent.
  unsigned generation() const { return generation_; }
  /// A fork waits for this, so a child finds it free, and finds whole what it guards.
  std::mutex& mutex() { return mutex_; }

 private:
  std::mutex mutex_;
  unsigned generation_ = 0;
};

}  // namespace ingot::INGOT_ABI
#endif

#endif
