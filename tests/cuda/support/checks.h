// What the test programs share. They need only the CUDA runtime, so a real GPU can run them too.
#pragma once

#include <cuda_runtime.h>
#include <ingot/index.h>
#include <ingot/result.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <utility>
#include <vector>

#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define REQUIRE_OK(...) require_no_error((__VA_ARGS__), __LINE__)

using ingot::Index;

inline void require(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s\n", line, text);
  std::_Exit(1);
}

inline void require_no_error(const ingot::Error& error, int line) {
  require(!error, error.message(), line);
}

inline void require_no_error(cudaError_t status, int line) {
  require(status == cudaSuccess, cudaGetErrorString(status), line);
}

/// Waits for the whole device.
template <typename T>
std::vector<T> download(const T* data, Index count) {
  std::vector<T> values(count);
  REQUIRE_OK(cudaDeviceSynchronize());
  REQUIRE_OK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

/// A copy of `values` on the current device, `skew` elements past an aligned address.
template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values, Index skew = 0)
      : count_(static_cast<Index>(values.size())), skew_(skew) {
    REQUIRE_OK(cudaMalloc(&memory_, (count_ + skew) * sizeof(T)));
    REQUIRE_OK(cudaMemcpy(data(), values.data(), count_ * sizeof(T), cudaMemcpyDefault));
    REQUIRE_OK(cudaDeviceSynchronize());
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(memory_); }

  T* data() const { return static_cast<T*>(memory_) + skew_; }
  std::vector<T> values() const { return download(data(), count_); }

 private:
  void* memory_ = nullptr;
  Index count_, skew_;
};

/// Runs the test called `name`, and gives the program's exit status.
inline int run_test(const char* name,
                    std::initializer_list<std::pair<const char*, void (*)()>> tests) {
  for (const auto& [known, test] : tests) {
    if (std::strcmp(known, name) != 0) continue;
    test();
    return 0;
  }
  std::fprintf(stderr, "there is no test %s\n", name);
  return 2;
}
