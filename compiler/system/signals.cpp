#include "compiler/system/signals.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <tuple>
#include <utility>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

constexpr std::array<std::pair<int, const char*>, 6> kCrashes = {{
    {SIGSEGV, "SIGSEGV"},
    {SIGBUS, "SIGBUS"},
    {SIGILL, "SIGILL"},
    {SIGFPE, "SIGFPE"},
    {SIGABRT, "SIGABRT"},
    {SIGTRAP, "SIGTRAP"},
}};

std::atomic<const char*> current_culprit = "the compiler";
std::array<std::atomic<const char*>, 8> paths_to_remove;
/// kNoDelay, or the interrupt that is being put off, which is 0 until one comes.
constexpr int kNoDelay = -1;
std::atomic<int> delayed_interrupt = kNoDelay;

void remove_files() {
  for (const char* path : paths_to_remove) {
    if (path != nullptr) unlink(path);
  }
}

void say(const char* text) { std::ignore = write(STDERR_FILENO, text, std::strlen(text)); }

void on_crash(int number) {
  // When several threads crash at once, the first speaks for all.
  static std::atomic_flag has_crashed;
  while (has_crashed.test_and_set()) pause();
  remove_files();
  say("ingot: internal error: ");
  say(current_culprit);
  say(" crashed with ");
  say(std::ranges::find(kCrashes, number, &std::pair<int, const char*>::first)->second);
  say("\n");
  _exit(1);
}

void on_interrupt(int number) {
  int delayed = 0;
  if (delayed_interrupt.compare_exchange_strong(delayed, number) || delayed != kNoDelay) return;
  remove_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void handle_signals() {
  // A stack overflow leaves no room for a handler on the stack that overflowed.
  static std::array<char, 1 << 16> spare_stack;
  stack_t stack = {};
  stack.ss_sp = spare_stack.data();
  stack.ss_size = spare_stack.size();
  sigaltstack(&stack, nullptr);

  struct sigaction action = {};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (const auto& [number, name] : kCrashes) sigaction(number, &action, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // What the parent chose to ignore, as nohup does, stays ignored.
    if (std::signal(number, on_interrupt) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

CrashContext::CrashContext(const char* culprit) : outer_(current_culprit.exchange(culprit)) {}

CrashContext::~CrashContext() { current_culprit = outer_; }

InterruptDelay::InterruptDelay() { delayed_interrupt = 0; }

InterruptDelay::~InterruptDelay() {
  if (const int number = delayed_interrupt.exchange(kNoDelay)) on_interrupt(number);
}

RemovalOnSignal::RemovalOnSignal(const char* path)
    : slot_(std::ranges::find_if(paths_to_remove, [](const char* held) { return !held; })) {
  invariant(slot_ != paths_to_remove.end(), "too many temporary files at once");
  *slot_ = path;
}

}  // namespace ingot::compiler
