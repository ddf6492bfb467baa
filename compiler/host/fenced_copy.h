// Memory that ends where an inaccessible page begins, so that reading past it faults at once.
#pragma once

#include <cstddef>
#include <span>

namespace ingot::compiler {

class FencedCopy {
 public:
  /// Throws std::bad_alloc if the system has no room.
  explicit FencedCopy(std::span<const std::byte> bytes);
  FencedCopy(const FencedCopy&) = delete;
  FencedCopy& operator=(const FencedCopy&) = delete;
  ~FencedCopy();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> mapping_, bytes_;
};

}  // namespace ingot::compiler
