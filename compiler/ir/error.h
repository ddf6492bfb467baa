// The two ways in which compilation fails: the user's input, and our own mistakes.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string_view>

namespace ingot::compiler {

/// Something that the user can put right. The message names the cause.
struct UserError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A broken invariant of the compiler.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};

[[noreturn]] void internal_error(std::string_view message,
                                 std::source_location where = std::source_location::current());

inline void invariant(bool holds, std::string_view message,
                      std::source_location where = std::source_location::current()) {
  if (!holds) internal_error(message, where);
}

}  // namespace ingot::compiler
