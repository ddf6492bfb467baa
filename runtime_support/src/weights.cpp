// Maps a weights file and checks that it belongs to the code that asks for it.
#include <fcntl.h>
#include <ingot/memory.h>
#include <ingot/weights.h>
#include <ingot/weights_format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <utility>

namespace ingot::INGOT_ABI {
namespace {

constexpr ErrorCode kCode = ErrorCode::kInvalidWeights;

// One pass over the page tables is cheaper than a fault for each page, and spares the first call.
#ifdef MAP_POPULATE
constexpr int kMapFlags = MAP_PRIVATE | MAP_POPULATE;
#else
constexpr int kMapFlags = MAP_PRIVATE;
#endif

/// Closes a file at the end of a scope.
struct OpenFile {
  int descriptor;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

Error system_error(const char* action, const char* path) {
  return Error::make(kCode, "cannot %s %s: %s", action, path, std::strerror(errno));
}

/// `header` holds the first of the file's `bytes` bytes, and zeros past its end.
Error check(const char* name, const WeightsHeader& header, std::uint64_t bytes,
            WeightsLayout layout) {
  if (bytes == 0) return Error::make(kCode, "%s is empty", name);
  if (std::memcmp(header.magic, kWeightsMagic, sizeof(kWeightsMagic)) != 0) {
    return Error::make(kCode, "%s is not an Ingot weights file", name);
  }
  if (bytes < sizeof(header)) return Error::make(kCode, "%s is truncated within its header", name);
  if (header.version != kWeightsVersion) {
    return Error::make(kCode, "%s has format version %" PRIu32 ", but this code reads %" PRIu32,
                       name, header.version, kWeightsVersion);
  }
  if (header.layout_hash != layout.hash) {
    return Error::make(kCode,
                       "%s is for another model or other compile options: its layout is "
                       "%016" PRIx64 ", but this code needs %016" PRIx64,
                       name, header.layout_hash, layout.hash);
  }
  if (bytes != header.file_bytes) {
    return Error::make(kCode, "%s is %s: it has %" PRIu64 " bytes, but should have %" PRIu64, name,
                       bytes < header.file_bytes ? "truncated" : "too long", bytes,
                       header.file_bytes);
  }
  if (header.data_offset > bytes || header.data_offset % kWeightsPageBytes != 0 ||
      bytes - header.data_offset != static_cast<std::uint64_t>(layout.data_bytes)) {
    return Error::make(kCode, "%s has a damaged header", name);
  }
  return {};
}

}  // namespace

WeightsFile::~WeightsFile() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
}

void WeightsFile::swap(WeightsFile& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
}

Error WeightsFile::map(const char* path, WeightsLayout layout) {
  if (path == nullptr) return Error::make(kCode, "the path of the weights is null");
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const OpenFile file{open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) {
    return system_error("open", path);
  }
  if (!S_ISREG(status.st_mode)) return Error::make(kCode, "%s is not a regular file", path);

  const auto bytes = static_cast<std::size_t>(status.st_size);
  WeightsHeader header = {};
  if (read(file.descriptor, &header, sizeof(header)) < 0) return system_error("read", path);
  if (Error error = check(path, header, bytes, layout)) return error;

  void* mapping = mmap(nullptr, bytes, PROT_READ, kMapFlags, file.descriptor, 0);
  if (mapping == MAP_FAILED) return system_error("map", path);
  *this = WeightsFile();
  mapping_ = mapping;
  mapped_bytes_ = bytes;
  data_ = static_cast<const std::byte*>(mapping) + header.data_offset;
  return {};
}

Error WeightsFile::borrow(const void* contents, std::size_t bytes, WeightsLayout layout) {
  const char* name = "the weights buffer";
  if (contents == nullptr) return Error::make(kCode, "%s is null", name);
  WeightsHeader header = {};
  std::memcpy(&header, contents, bytes < sizeof(header) ? bytes : sizeof(header));
  if (Error error = check(name, header, bytes, layout)) return error;
  if (!is_aligned(contents, kBlockAlignment)) {
    return Error::make(kCode, "%s is not aligned to %" PRId64 " bytes", name, kBlockAlignment);
  }
  *this = WeightsFile();
  data_ = static_cast<const std::byte*>(contents) + header.data_offset;
  return {};
}

}  // namespace ingot::INGOT_ABI
