// The start of a weights file. A table of its entries follows as text, then padding, the count of
// bytes that are left out, the data, and a checksum of all that.
#ifndef INGOT_WEIGHTS_FORMAT_H
#define INGOT_WEIGHTS_FORMAT_H

#include <ingot/os/platform.h>
#include <ingot/version.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ingot::INGOT_ABI {

constexpr char kWeightsMagic[8] = {'I', 'N', 'G', 'O', 'T', 'W', 'T', 'S'};
constexpr std::uint32_t kWeightsVersion = 2;
/// A table whose model has a reduced precision starts with a line of this and its name.
constexpr char kWeightsPrecisionLabel[] = "precision ";
/// The data starts at a multiple of this.
constexpr std::uint64_t kWeightsPageBytes = 4096;
constexpr std::size_t kWeightsChecksumBytes = sizeof(std::uint64_t);

/// Little-endian, like the data.
struct WeightsHeader {
  char magic[8];
  std::uint32_t version;
  std::uint32_t table_bytes;
  std::uint64_t layout_hash;
  std::uint64_t data_offset;
  std::uint64_t file_bytes;
  std::uint64_t graph_hash;
};

static_assert(sizeof(WeightsHeader) == 48);

/// The checksum that a whole file ends with.
inline std::uint64_t checksum_in(const void* contents, std::size_t bytes) {
  std::uint64_t checksum = 0;
  std::memcpy(&checksum, static_cast<const char*>(contents) + bytes - sizeof(checksum),
              sizeof(checksum));
  return checksum;
}

/// How many zeros the file leaves out at the end of `data`.
inline std::int64_t omitted_bytes_of(const void* data) {
  std::int64_t bytes = 0;
  std::memcpy(&bytes, static_cast<const char*>(data) - sizeof(bytes), sizeof(bytes));
  return bytes;
}

}  // namespace ingot::INGOT_ABI

#endif
