// Device memory, which starts as poison, lies between guard pages and is closed to host code, and
// pinned host memory.
#pragma once

#include <cstddef>

namespace emulator {

/// As a float of any width it is NaN, and as an index -1.
constexpr int kPoison = 0xff;

/// Zeroed address space, which takes memory only where it is touched.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  char* data() const { return data_; }

 private:
  char* data_;
  std::size_t bytes_;
};

/// The device of pinned host memory.
constexpr int kHost = -1;

constexpr std::size_t kHistoryBytes = 16;

struct Allocation {
  Allocation(char* begin, std::size_t bytes, int device)
      : begin(begin), bytes(bytes), device(device), history((bytes + 3) * kHistoryBytes) {}

  char* begin;
  std::size_t bytes;
  int device;
  /// kHistoryBytes for each byte, in which accesses.cpp notes who touched it last.
  Mapping history;

  bool holds(const void* address, std::size_t count) const {
    const std::size_t offset = static_cast<const char*>(address) - begin;
    return offset <= bytes && count <= bytes - offset;
  }
};

/// Null if the device is full. An address is never given twice, so that a stale one shows.
void* allocate(std::size_t bytes, int device);
void release(const Allocation& allocation);

/// The allocation that `address` is in or, failing that, whose guard pages it is in.
const Allocation* allocation_near(const void* address);
const Allocation* allocation_at(const void* address);

/// Reports a violation unless the range is empty or lies in one allocation on `device`.
void require_device_range(const char* what, const void* address, std::size_t bytes, int device);

/// While one exists, the device is at work and its memory can be touched.
class OpenDeviceMemory {
 public:
  OpenDeviceMemory();
  OpenDeviceMemory(const OpenDeviceMemory&) = delete;
  OpenDeviceMemory& operator=(const OpenDeviceMemory&) = delete;
  ~OpenDeviceMemory();
};

}  // namespace emulator
