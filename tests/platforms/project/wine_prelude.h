// What libc++ expects of Microsoft's C headers, and Wine's lack.
#pragma once
// NOLINTBEGIN(readability-identifier-naming)

#define WINE_UNICODE_NATIVE
#define _InterlockedCompareExchange128 wine_compare_exchange_128

struct timespec {
  long long tv_sec;
  long tv_nsec;
};

template <typename Real>
bool isfinite(Real x) {
  return __builtin_isfinite(x);
}
template <typename Real>
bool isinf(Real x) {
  return __builtin_isinf(x);
}
template <typename Real>
bool isnan(Real x) {
  return __builtin_isnan(x);
}

inline long double atan2l(long double y, long double x) { return __builtin_atan2(y, x); }

// NOLINTEND(readability-identifier-naming)
