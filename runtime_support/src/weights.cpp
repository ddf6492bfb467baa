// Loads a weights file, and checks that it is whole and belongs to the code that asks for it.
#include <ingot/checksum.h>
#include <ingot/cpu/dot_products.h>
#include <ingot/cpu/isa.h>
#include <ingot/memory.h>
#include <ingot/weights.h>
#include <ingot/weights_format.h>

#include <cstring>
#include <utility>

#include "os/open_file.h"

namespace ingot::INGOT_ABI {
namespace {

constexpr ErrorCode kCode = ErrorCode::kInvalidWeights;

/// As much of a file as `check_start` looks at, with zeros past its end.
struct FileStart {
  WeightsHeader header;
  char table[24];
};

/// For a file whose values may well be right, in a layout that is not this code's.
Error needs_migration(const char* name, const Error& cause, WeightsLayout layout) {
  return Error::make(kCode,
                     "%s %s; convert it with `ingot repack MODEL.pt2%s%s --weights OLD.weights -o "
                     "NEW.weights`, and any other options that the code was compiled with",
                     name, cause.message(), *layout.precision ? " --precision " : "",
                     layout.precision);
}

Error describe_other_layout(const FileStart& start, WeightsLayout layout) {
  constexpr std::size_t kLabelBytes = sizeof(kWeightsPrecisionLabel) - 1;
  char found[sizeof(start.table) - kLabelBytes + 1] = {};
  if (std::memcmp(start.table, kWeightsPrecisionLabel, kLabelBytes) == 0) {
    std::memcpy(found, start.table + kLabelBytes, sizeof(found) - 1);
    found[std::strspn(found, "abcdefghijklmnopqrstuvwxyz0123456789")] = 0;
  }
  if (std::strcmp(found, layout.precision) == 0) {
    return Error::make(kCode, "was laid out with other options, or by another version of Ingot");
  }
  const auto or_default = [](const char* precision) { return *precision ? precision : "archive"; };
  return Error::make(kCode, "is for --precision %s, but this code is for --precision %s",
                     or_default(found), or_default(layout.precision));
}

/// `bytes` is the size of the file.
Error check_start(const char* name, const FileStart& start, std::uint64_t bytes,
                  WeightsLayout layout) {
  const WeightsHeader& header = start.header;
  if (bytes == 0) return Error::make(kCode, "%s is empty", name);
  if (std::memcmp(header.magic, kWeightsMagic, sizeof(kWeightsMagic)) != 0) {
    return Error::make(kCode, "%s is not an Ingot weights file", name);
  }
  if (bytes < sizeof(header)) return Error::make(kCode, "%s is truncated within its header", name);
  if (header.version != kWeightsVersion) {
    const Error cause = Error::make(kCode, "has format version %lld, but this code reads %lld",
                                    as_long(header.version), as_long(kWeightsVersion));
    if (header.version < kWeightsVersion) return needs_migration(name, cause, layout);
    return Error::make(kCode, "%s %s", name, cause.message());
  }
  if (header.graph_hash != layout.graph_hash) {
    return Error::make(kCode,
                       "%s is for another model: its graph is %016llx, but this code's is %016llx",
                       name, as_long(header.graph_hash), as_long(layout.graph_hash));
  }
  if (header.layout_hash != layout.hash) {
    return needs_migration(name, describe_other_layout(start, layout), layout);
  }
  if (bytes != header.file_bytes) {
    return Error::make(kCode, "%s is %s: it has %lld bytes, but should have %lld", name,
                       bytes < header.file_bytes ? "truncated" : "too long", as_long(bytes),
                       as_long(header.file_bytes));
  }
  if (header.data_offset == 0 || header.data_offset > bytes - kWeightsChecksumBytes ||
      header.data_offset % kWeightsPageBytes != 0) {
    return Error::make(kCode, "%s has a damaged header", name);
  }
  return {};
}

/// Spares the reading of a file that is plainly wrong.
Error open_weights(const char* path, WeightsLayout layout, OpenFile& file) {
  if (path == nullptr) return Error::make(kCode, "the path of the weights is null");
  if (Error error = file.open(path)) return error;
  if (!file.is_regular()) return Error::make(kCode, "%s is not a regular file", path);
  FileStart start = {};
  if (file.read(&start, sizeof(start), 0) < 0) return system_error("read", path);
  return check_start(path, start, file.bytes(), layout);
}

/// Finds the data of a file that is in memory. `checksum` has taken in its first `summed` bytes.
Result<const std::byte*> verified_data(const char* name, const void* contents, std::size_t bytes,
                                       WeightsLayout layout, Checksum checksum = {},
                                       std::size_t summed = 0) {
  const auto* first = static_cast<const std::byte*>(contents);
  FileStart start = {};
  std::memcpy(&start, first, bytes < sizeof(start) ? bytes : sizeof(start));
  if (Error error = check_start(name, start, bytes, layout)) return error;
  const std::size_t end = bytes - kWeightsChecksumBytes;
  const std::byte* data = first + start.header.data_offset;
  const std::int64_t omitted = omitted_bytes_of(data);
  if (omitted < 0 || omitted > layout.optional_bytes ||
      first + end - data != layout.data_bytes - omitted) {
    return Error::make(kCode, "%s has a damaged header", name);
  }
  checksum.add(first + summed, end - summed);
  if (checksum.value() != checksum_in(first, bytes)) {
    return Error::make(kCode, "%s is damaged: its contents do not match its checksum", name);
  }
  // Every call needs weights, so none is left to ask the operating system about the CPU.
  best_isa();
  uses_paired_products();
  return data;
}

}  // namespace

WeightsFile::~WeightsFile() {
  if (mapping_ != nullptr) OpenFile::unmap(mapping_, mapped_bytes_);
}

void WeightsFile::swap(WeightsFile& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(copy_, other.copy_);
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
}

Error WeightsFile::load(const char* path, WeightsLayout layout) {
  // Each piece is summed while it is still in the second cache.
  constexpr Index kPieceBytes = Index{1} << 18;
  OpenFile file;
  if (Error error = open_weights(path, layout, file)) return error;
  const auto bytes = saturated(static_cast<std::int64_t>(file.bytes()));
  Allocation copy(bytes);
  if (copy.data() == nullptr) {
    return Error::make(ErrorCode::kOutOfMemory, "out of memory for the %lld bytes of %s",
                       as_long(bytes), path);
  }
  Checksum checksum = {};
  Index summed = 0;
  for (Index done = 0; done < bytes;) {
    const Index count = file.read(copy.data() + done, min(bytes - done, kPieceBytes), done);
    if (count < 0) return system_error("read", path);
    if (count == 0) return Error::make(kCode, "%s was truncated while it was read", path);
    done += count;
    const Index end = min(done, bytes - Index{kWeightsChecksumBytes});
    checksum.add(copy.data() + summed, static_cast<std::size_t>(end - summed));
    summed = end;
  }
  const auto data = verified_data(path, copy.data(), static_cast<std::size_t>(bytes), layout,
                                  checksum, static_cast<std::size_t>(summed));
  if (!data) return data.error();
  *this = WeightsFile();
  copy_ = std::move(copy);
  data_ = *data;
  return {};
}

Error WeightsFile::map(const char* path, WeightsLayout layout) {
  if (!OpenFile::kCanMap) return load(path, layout);
  OpenFile file;
  if (Error error = open_weights(path, layout, file)) return error;
  WeightsFile mapped;
  mapped.mapping_ = file.map();
  if (mapped.mapping_ == nullptr) return system_error("map", path);
  mapped.mapped_bytes_ = static_cast<std::size_t>(file.bytes());
  const auto data = verified_data(path, mapped.mapping_, mapped.mapped_bytes_, layout);
  if (!data) return data.error();
  mapped.data_ = *data;
  swap(mapped);
  return {};
}

Error WeightsFile::borrow(const void* contents, std::size_t bytes, WeightsLayout layout) {
  const char* name = "the weights buffer";
  if (contents == nullptr) return Error::make(kCode, "%s is null", name);
  const auto data = verified_data(name, contents, bytes, layout);
  if (!data) return data.error();
  if (!is_aligned(contents, kBlockAlignment)) {
    return Error::make(kCode, "%s is not aligned to %lld bytes", name, as_long(kBlockAlignment));
  }
  *this = WeightsFile();
  data_ = *data;
  return {};
}

Error check_embedded(const char* name, const void* contents, std::size_t bytes,
                     std::uint64_t checksum) {
  if (bytes >= kWeightsChecksumBytes && checksum_in(contents, bytes) == checksum) return {};
  return Error::make(
      kCode,
      "the %s that was built into this program is not the one that was generated with "
      "its source: the build found another, perhaps in its current folder",
      name);
}

}  // namespace ingot::INGOT_ABI
