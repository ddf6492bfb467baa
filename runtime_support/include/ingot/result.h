// A value or the reason that there is none, without exceptions or the heap.
#ifndef INGOT_RESULT_H
#define INGOT_RESULT_H

#include <ingot/version.h>

// To MinGW's GCC, `printf` means that of an old Windows library, which C++ programs do not call.
#if defined(__MINGW32__) && !defined(__clang__)
#define INGOT_PRINTF_FORMAT gnu_printf
#else
#define INGOT_PRINTF_FORMAT printf
#endif

namespace ingot::INGOT_ABI {

/// A call that fails leaves the state and its inputs as they were.
enum class ErrorCode : unsigned char {
  kNone,
  kInvalidInput,    ///< An argument is not one that the model was exported for.
  kInvalidWeights,  ///< The weights are missing, damaged or those of another model.
  kInvalidMemory,   ///< A block of the caller's is too small, misaligned, used twice or not the
                    ///< model's.
  kUnsupportedCpu,  ///< None of the instruction sets that were built runs here.
  kOutOfMemory,
  kFault,        ///< PyTorch would have raised, as for an index out of range.
  kDevice,       ///< There is no usable GPU, or CUDA or one of its libraries failed.
  kInterrupted,  ///< The caller has stopped a loop.
};

/// As with std::error_code, the default value means success and converts to false.
class [[nodiscard]] Error {
 public:
  // Success writes two bytes, so that a call does not pay for the room that a message takes.
  Error() { message_[0] = '\0'; }
  Error(const Error& other) { *this = other; }
  Error& operator=(const Error& other);

  /// `format` is as for printf. A message that does not fit is cut short.
  __attribute__((cold, format(INGOT_PRINTF_FORMAT, 2, 3))) static Error make(ErrorCode code,
                                                                             const char* format,
                                                                             ...);

  explicit operator bool() const { return code_ != ErrorCode::kNone; }
  ErrorCode code() const { return code_; }
  /// One line, which lives as long as this object.
  const char* message() const { return message_; }

 private:
  ErrorCode code_ = ErrorCode::kNone;
  char message_[511];
};

/// For "%lld", which is the same on every platform.
constexpr long long as_long(long long number) { return number; }

/// Converts to true on success. After a failure it holds a default-constructed T.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(const T& value) : value_(value) {}                // NOLINT(google-explicit-constructor)
  Result(T&& value) : value_(static_cast<T&&>(value)) {}   // NOLINT(google-explicit-constructor)
  Result(const Error& error) : value_{}, error_(error) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return !error_; }
  const Error& error() const { return error_; }

  T& operator*() & { return value_; }
  const T& operator*() const& { return value_; }
  /// By value, so that `for (float x : *runner.forward(...))` does not dangle.
  T operator*() && { return static_cast<T&&>(value_); }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  T value_;
  Error error_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result(const Error& error) : error_(error) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return !error_; }
  const Error& error() const { return error_; }

 private:
  Error error_;
};

}  // namespace ingot::INGOT_ABI

#endif
