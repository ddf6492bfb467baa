// A checked, read-only weights file, behind each model's Weights class.
#ifndef INGOT_WEIGHTS_H
#define INGOT_WEIGHTS_H

#include <ingot/index.h>
#include <ingot/memory.h>
#include <ingot/result.h>

#include <cstddef>
#include <cstdint>

namespace ingot::INGOT_ABI {

/// What generated code requires of its weights.
struct WeightsLayout {
  std::uint64_t hash;
  Index data_bytes;
  std::uint64_t graph_hash;
  Index optional_bytes = 0;    ///< How much of its end a file may leave out, where that is zeros.
  const char* precision = "";  ///< Empty unless it is reduced.
};

class WeightsFile {
 public:
  WeightsFile() = default;
  WeightsFile(WeightsFile&& other) noexcept { swap(other); }
  WeightsFile& operator=(WeightsFile other) noexcept {
    swap(other);
    return *this;
  }
  ~WeightsFile();

  /// Each of these verifies the whole file, and after a failure leaves the object as it was.
  Error load(const char* path, WeightsLayout layout);
  Error map(const char* path, WeightsLayout layout);
  Error borrow(const void* contents, std::size_t bytes, WeightsLayout layout);

  /// The first entry, at an address that moving this object does not change; null if empty.
  const std::byte* data() const { return data_; }

 private:
  void swap(WeightsFile& other) noexcept;

  const std::byte* data_ = nullptr;
  Allocation copy_;
  void* mapping_ = nullptr;
  std::size_t mapped_bytes_ = 0;
};

/// Refuses embedded weights other than those that were generated with the source.
Error check_embedded(const char* name, const void* contents, std::size_t bytes,
                     std::uint64_t checksum);

}  // namespace ingot::INGOT_ABI

#endif
