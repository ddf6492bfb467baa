// Keeps signals from ending a command without a message, or with temporary files left behind.
#pragma once

#include <atomic>

namespace ingot::compiler {

/// From here on a crash gives one line and exit status 1, and a closed pipe is a failed write. An
/// interrupt still ends the process as its sender expects.
void handle_signals();

/// Says whose fault a crash is, for as long as it lives.
class CrashContext {
 public:
  /// `culprit` is a literal such as "the generated code".
  explicit CrashContext(const char* culprit);
  CrashContext(const CrashContext&) = delete;
  CrashContext& operator=(const CrashContext&) = delete;
  ~CrashContext();

 private:
  const char* outer_;
};

/// Puts off an interrupt until this object is gone.
class InterruptDelay {
 public:
  InterruptDelay();
  InterruptDelay(const InterruptDelay&) = delete;
  InterruptDelay& operator=(const InterruptDelay&) = delete;
  ~InterruptDelay();
};

/// Removes a file if a signal ends the process while this object lives. `path` must outlive it.
class RemovalOnSignal {
 public:
  explicit RemovalOnSignal(const char* path);
  RemovalOnSignal(const RemovalOnSignal&) = delete;
  RemovalOnSignal& operator=(const RemovalOnSignal&) = delete;
  ~RemovalOnSignal() { *slot_ = nullptr; }

 private:
  std::atomic<const char*>* slot_;
};

}  // namespace ingot::compiler
