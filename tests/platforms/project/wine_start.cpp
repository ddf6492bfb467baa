// What Microsoft's start-up library would give a program, and the parts of libc++ that are linked
// but never called.
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <system_error>
#include <thread>
// NOLINTBEGIN(readability-identifier-naming)

int main();

extern "C" {
int _fltused = 0;
void start() { std::exit(main()); }
int atexit(void (* /*destroy*/)()) { return 0; }
int _purecall() { std::abort(); }
float scale_float(float x, int power) __asm__("ldexpf");
float scale_float(float x, int power) {
  return static_cast<float>(ldexp(static_cast<double>(x), power));
}
}

void std::__throw_system_error(int /*code*/, const char* /*message*/) { std::abort(); }
std::__thread_specific_ptr<std::__thread_struct>& std::__thread_local_data() { std::abort(); }
std::__thread_struct::__thread_struct() { std::abort(); }
void std::__thread_struct::notify_all_at_thread_exit(condition_variable* /*event*/,
                                                     mutex* /*lock*/) {}
std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept { std::abort(); }

// NOLINTEND(readability-identifier-naming)
