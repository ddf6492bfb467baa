// printf into a buffer, also where the C library's would bring in a heap.
#ifndef INGOT_SRC_OS_TEXT_H
#define INGOT_SRC_OS_TEXT_H

#include <ingot/os/platform.h>
#include <ingot/version.h>

#include <cstdarg>
#include <cstddef>
#include <cstdio>
#include <cstring>

namespace ingot::INGOT_ABI::os {

/// Takes text, characters and integers, and pads only with zeros. A real number comes out as "?".
class PlainFormatter {
 public:
  PlainFormatter(char* text, std::size_t size, std::va_list arguments)
      : next_(text), last_(text + size - 1) {
    va_copy(arguments_, arguments);
  }
  ~PlainFormatter() { va_end(arguments_); }

  void write(const char* format) {
    for (; *format != '\0'; ++format) {
      if (*format != '%') {
        put(*format);
        continue;
      }
      int digits = 0, longs = 0;
      for (++format; *format != '\0' && std::strchr("0123456789.+- #hlzjt", *format); ++format) {
        if (*format >= '0' && *format <= '9') digits = 10 * digits + *format - '0';
        longs += *format == 'j' ? 2 : std::strchr("lzt", *format) != nullptr ? 1 : 0;
      }
      if (*format == '\0') break;
      put_argument(*format, longs, digits);
    }
    *next_ = '\0';
  }

 private:
  void put(char letter) {
    if (next_ != last_) *next_++ = letter;
  }

  void put_number(unsigned long long number, unsigned base, int digits) {
    char reversed[20];
    int count = 0;
    do {
      reversed[count++] = "0123456789abcdef"[number % base];
    } while ((number /= base) != 0);
    for (; digits > count; --digits) put('0');
    while (count > 0) put(reversed[--count]);
  }

  void put_argument(char kind, int longs, int digits) {
    if (kind == 's') {
      for (const char* text = va_arg(arguments_, const char*); *text != '\0'; ++text) put(*text);
    } else if (kind == 'd' || kind == 'i') {
      const long long number = longs == 0   ? va_arg(arguments_, int)
                               : longs == 1 ? va_arg(arguments_, long)
                                            : va_arg(arguments_, long long);
      const auto bits = static_cast<unsigned long long>(number);
      if (number < 0) put('-');
      put_number(number < 0 ? 0 - bits : bits, 10, digits);
    } else if (kind == 'u' || kind == 'x' || kind == 'X' || kind == 'p') {
      put_number(longs == 2                  ? va_arg(arguments_, unsigned long long)
                 : longs == 1 || kind == 'p' ? va_arg(arguments_, unsigned long)
                                             : va_arg(arguments_, unsigned),
                 kind == 'u' ? 10 : 16, digits);
    } else if (kind == 'c' || kind == '%') {
      put(kind == '%' ? kind : static_cast<char>(va_arg(arguments_, int)));
    } else {
      va_arg(arguments_, double);
      put('?');
    }
  }

  char* next_;
  char* last_;
  std::va_list arguments_;
};

inline void format_text(char* text, std::size_t size, const char* format, std::va_list arguments) {
#if INGOT_HAS_HEAP
  std::vsnprintf(text, size, format, arguments);
#else
  PlainFormatter(text, size, arguments).write(format);
#endif
}

}  // namespace ingot::INGOT_ABI::os

#endif
