// The XXH64 hash with a seed of zero, which ends a weights file. It keeps up with memory.
#ifndef INGOT_CHECKSUM_H
#define INGOT_CHECKSUM_H

#include <ingot/version.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ingot::INGOT_ABI {

class Checksum {
 public:
  Checksum() = default;

  /// The result does not depend on how the bytes are divided among calls.
  void add(const void* data, std::size_t bytes) {
    const auto* next = static_cast<const unsigned char*>(data);
    while (bytes > 0) {
      const auto held = static_cast<std::size_t>(total_ % kStripeBytes);
      std::size_t taken = bytes - bytes % kStripeBytes;
      if (held == 0 && taken > 0) {
        add_stripes(next, taken);
      } else {
        taken = bytes < kStripeBytes - held ? bytes : kStripeBytes - held;
        std::memcpy(pending_ + held, next, taken);
        if (held + taken == kStripeBytes) add_stripes(pending_, kStripeBytes);
      }
      total_ += taken;
      next += taken;
      bytes -= taken;
    }
  }

  std::uint64_t value() const {
    std::uint64_t hash = (total_ < kStripeBytes ? kPrime5 : merged_lanes()) + total_;
    const unsigned char* next = pending_;
    const unsigned char* const end = pending_ + total_ % kStripeBytes;
    for (; end - next >= 8; next += 8) {
      hash = rotated(hash ^ mixed(0, read<std::uint64_t>(next)), 27) * kPrime1 + kPrime4;
    }
    for (; end - next >= 4; next += 4) {
      hash = rotated(hash ^ read<std::uint32_t>(next) * kPrime1, 23) * kPrime2 + kPrime3;
    }
    for (; next != end; ++next) hash = rotated(hash ^ *next * kPrime5, 11) * kPrime1;
    hash = (hash ^ hash >> 33) * kPrime2;
    hash = (hash ^ hash >> 29) * kPrime3;
    return hash ^ hash >> 32;
  }

 private:
  static constexpr std::size_t kStripeBytes = 32;
  static constexpr std::uint64_t kPrime1 = 0x9e3779b185ebca87;
  static constexpr std::uint64_t kPrime2 = 0xc2b2ae3d27d4eb4f;
  static constexpr std::uint64_t kPrime3 = 0x165667b19e3779f9;
  static constexpr std::uint64_t kPrime4 = 0x85ebca77c2b2ae63;
  static constexpr std::uint64_t kPrime5 = 0x27d4eb2f165667c5;

  struct Lanes {
    std::uint64_t a = kPrime1 + kPrime2, b = kPrime2, c = 0, d = 0 - kPrime1;
  };

  template <typename Word>
  static Word read(const unsigned char* bytes) {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof(word));
    return word;
  }

  static std::uint64_t rotated(std::uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
  }

  static std::uint64_t mixed(std::uint64_t lane, std::uint64_t word) {
    return rotated(lane + word * kPrime2, 31) * kPrime1;
  }

  void add_stripes(const unsigned char* next, std::size_t bytes) {
    Lanes lanes = lanes_;  // In registers, where the bytes cannot alias them.
    for (const unsigned char* const end = next + bytes; next != end; next += kStripeBytes) {
      lanes = {mixed(lanes.a, read<std::uint64_t>(next)),
               mixed(lanes.b, read<std::uint64_t>(next + 8)),
               mixed(lanes.c, read<std::uint64_t>(next + 16)),
               mixed(lanes.d, read<std::uint64_t>(next + 24))};
    }
    lanes_ = lanes;
  }

  std::uint64_t merged_lanes() const {
    const std::uint64_t lanes[] = {lanes_.a, lanes_.b, lanes_.c, lanes_.d};
    std::uint64_t hash =
        rotated(lanes[0], 1) + rotated(lanes[1], 7) + rotated(lanes[2], 12) + rotated(lanes[3], 18);
    for (const std::uint64_t lane : lanes) hash = (hash ^ mixed(0, lane)) * kPrime1 + kPrime4;
    return hash;
  }

  Lanes lanes_ = {};
  unsigned char pending_[kStripeBytes] = {};
  std::uint64_t total_ = 0;
};

}  // namespace ingot::INGOT_ABI

#endif
