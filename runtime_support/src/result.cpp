// Writes and copies error messages.
#include <ingot/result.h>

#include <cstdarg>
#include <cstring>

#include "os/text.h"

namespace ingot::INGOT_ABI {

Error& Error::operator=(const Error& other) {
  if (this == &other) return *this;
  code_ = other.code_;
  std::memcpy(message_, other.message_, std::strlen(other.message_) + 1);
  return *this;
}

Error Error::make(ErrorCode code, const char* format, ...) {
  Error error;
  error.code_ = code;
  std::va_list arguments;
  va_start(arguments, format);
  os::format_text(error.message_, sizeof(error.message_), format, arguments);
  va_end(arguments);
  // Names and paths are arbitrary text, but a message is one line.
  for (char* letter = error.message_; *letter != '\0'; ++letter) {
    if (static_cast<unsigned char>(*letter) < ' ') *letter = ' ';
  }
  return error;
}

}  // namespace ingot::INGOT_ABI
