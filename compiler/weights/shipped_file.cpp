#include "compiler/weights/shipped_file.h"

#include <ingot/checksum.h>

#include <ingot/memory.h>
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "compiler/frontend/refuse.h"
#include "compiler/weights/identity.h"

namespace ingot::compiler {

bool is_weights_file(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  const Bytes file = naming_file(path, [&] { return map_file(path); });
  return file.text().starts_with({kWeightsMagic, sizeof(kWeightsMagic)});
}

ShippedFile::ShippedFile(Bytes contents) : contents_(std::move(contents)) {
  const std::string_view text = contents_.text();
  std::memcpy(&header_, text.data(), std::min(text.size(), sizeof(header_)));
  if (text.size() < sizeof(header_) || text.size() < header_.data_offset)
    refuse("the file is truncated before its data");
  if (header_.version < 1 || header_.version > kWeightsVersion) {
    refuse("the file has format version {}, but this Ingot knows only those up to {}",
           header_.version, kWeightsVersion);
  }
  if (header_.version == 1) header_.graph_hash = 0;
  table_ = text.substr(header_.version == 1 ? offsetof(WeightsHeader, graph_hash) : sizeof(header_),
                       header_.table_bytes);
}

void ShippedFile::verify() const {
  const std::size_t bytes = contents_.span.size();
  if (bytes != header_.file_bytes) {
    refuse("the file is {}: it has {} bytes, but should have {}",
           bytes < header_.file_bytes ? "truncated" : "too long", bytes, header_.file_bytes);
  }
  if (hash_of(table_) != header_.layout_hash)
    refuse("the file is damaged: its table does not match its hash");
  if (header_.data_offset == 0 || header_.data_offset % kWeightsPageBytes != 0)
    refuse("the file has a damaged header");
  if (header_.version == 1) return;
  Checksum checksum;
  checksum.add(contents_.span.data(), bytes - kWeightsChecksumBytes);
  if (checksum.value() != checksum_in(contents_.span.data(), bytes) ||
      bytes - kWeightsChecksumBytes < header_.data_offset)
    refuse("the file is damaged: its contents do not match its checksum");
}

std::span<const std::byte> ShippedFile::data_of(const TableEntry& entry) const {
  std::span<const std::byte> data = contents_.span.subspan(header_.data_offset);
  if (header_.version > 1) data = data.first(data.size() - kWeightsChecksumBytes);
  if (entry.offset + entry.bytes <= std::ssize(data) && entry.offset % kBlockAlignment == 0)
    return data.subspan(entry.offset, entry.bytes);
  if (entry.offset < std::ssize(data) ||
      entry.offset + entry.bytes - std::ssize(data) > omitted_bytes_of(data.data()))
    refuse("the file is damaged: {} lies outside its data", entry.quoted_name);
  return {};
}

}  // namespace ingot::compiler
