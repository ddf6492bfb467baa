// The start of a weights file. A table of its entries follows as text, then the hash of its graph,
// padding, the count of bytes that are left out, and the data.
#ifndef INGOT_WEIGHTS_FORMAT_H
#define INGOT_WEIGHTS_FORMAT_H

#include <ingot/version.h>

#include <cstdint>
#include <cstring>

namespace ingot::INGOT_ABI {

constexpr char kWeightsMagic[8] = {'I', 'N', 'G', 'O', 'T', 'W', 'T', 'S'};
constexpr std::uint32_t kWeightsVersion = 1;
/// A table whose model has a reduced precision starts with a line of this and its name.
constexpr char kWeightsPrecisionLabel[] = "precision ";
/// The data starts at a multiple of this.
constexpr std::uint64_t kWeightsPageBytes = 4096;

/// Little-endian, like the data.
struct WeightsHeader {
  char magic[8];
  std::uint32_t version;
  std::uint32_t table_bytes;
  std::uint64_t layout_hash;
  std::uint64_t data_offset;
  std::uint64_t file_bytes;
};

static_assert(sizeof(WeightsHeader) == 40);
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights files are little-endian");

/// Zero if the file records none: padding, or the data, may follow its table at once. `contents`
/// reaches at least to the data.
inline std::uint64_t graph_hash_in(const void* contents) {
  WeightsHeader header = {};
  std::memcpy(&header, contents, sizeof(header));
  const std::uint64_t offset = sizeof(header) + std::uint64_t{header.table_bytes};
  std::uint64_t hash = 0;
  if (offset + sizeof(hash) <= header.data_offset) {
    std::memcpy(&hash, static_cast<const char*>(contents) + offset, sizeof(hash));
  }
  return hash;
}

/// How many zeros the file leaves out at the end of `data`. It holds only for a layout that has
/// optional bytes.
inline std::int64_t omitted_bytes_of(const void* data) {
  std::int64_t bytes = 0;
  std::memcpy(&bytes, static_cast<const char*>(data) - sizeof(bytes), sizeof(bytes));
  return bytes;
}

}  // namespace ingot::INGOT_ABI

#endif
