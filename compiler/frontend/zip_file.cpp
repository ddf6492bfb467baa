#include "compiler/frontend/zip_file.h"

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

/// Small enough to stay in the L2 cache while its checksum is taken.
constexpr std::size_t kChunkBytes = std::size_t{1} << 17;

bool is_aligned(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % alignof(std::max_align_t) == 0;
}

/// The outermost folder with one of the files that PyTorch puts at the top. Zipping an archive
/// again may add folders around it, and the system's own files beside it.
std::string root_folder(const std::vector<std::string>& paths) {
  std::optional<std::string> root;
  for (const std::string& path : paths) {
    const std::size_t start = path.rfind('/') + 1;
    const std::string_view name = std::string_view(path).substr(start);
    const bool is_at_top = name == "archive_format" || name == "data.pkl" ||
                           name == "serialized_exported_program.json";
    if (is_at_top && (!root || start < root->size())) root = path.substr(0, start);
  }
  return root.value_or("");
}

}  // namespace

/// libzip does not tell where an entry's data lies, so it reads through this, which sees where.
struct ZipFile::Source {
  Bytes bytes;
  std::size_t position = 0;
  zip_error_t error{};
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive{nullptr, zip_discard};

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& [bytes, position, error, archive] = *static_cast<Source*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = bytes.span.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ:
        length = std::min<std::size_t>(length, bytes.span.size() - position);
        std::copy_n(bytes.span.data() + position, length, static_cast<std::byte*>(data));
        position += length;
        return length;
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position, bytes.span.size(), data, length, &error);
        if (target < 0) return -1;
        position = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return position;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      default:
        return 0;
    }
  }
};

ZipFile::ZipFile(Bytes bytes, std::uint64_t spare_bytes)
    : source_(std::make_unique<Source>(std::move(bytes))) {
  zip_error_t error{};
  zip_source_t* source = zip_source_function_create(Source::serve, source_.get(), &error);
  source_->archive.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  zip_t* archive = source_->archive.get();
  if (archive == nullptr) {
    zip_source_free(source);
    refuse("the file is truncated or damaged: its zip directory cannot be read");
  }
  const std::uint64_t limit = kMaxCompression * source_->bytes.span.size() + spare_bytes;
  std::uint64_t total = 0;
  std::vector<std::string> paths(zip_get_num_entries(archive, 0));
  for (std::size_t index = 0; index < paths.size(); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive, index, ZIP_FL_ENC_RAW, &entry) != 0) continue;
    if (entry.size > limit - total) refuse("it unzips to more than the limit of {} bytes", limit);
    total += entry.size;
    paths[index] = entry.name;
    std::ranges::replace(paths[index], '\\', '/');  // As Windows PowerShell writes them.
  }
  const std::string root = root_folder(paths);
  for (std::size_t index = 0; index < paths.size(); ++index) {
    if (paths[index].starts_with(root)) indices_[paths[index].substr(root.size())] = index;
  }
  for (const auto& [name, index] : indices_) names_.push_back(name);
}

ZipFile::~ZipFile() = default;

const Bytes& ZipFile::read(const std::string& name) {
  if (!contains(name)) refuse("the archive is incomplete: it has no {}", name);
  if (!contents_.contains(name)) contents_[name] = extract(name);
  return contents_.at(name);
}

std::string_view ZipFile::read_document(const std::string& name) {
  zip_stat_t entry;
  if (contains(name) && zip_stat_index(source_->archive.get(), indices_.at(name), 0, &entry) == 0 &&
      entry.size > kMaxDocumentBytes) {
    refuse("{} is larger than the limit of {} bytes", name, kMaxDocumentBytes);
  }
  return read(name).text();
}

Bytes ZipFile::extract(const std::string& name) {
  zip_t* archive = source_->archive.get();
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, indices_.at(name), 0), zip_fclose);
  zip_stat_t entry;
  if (!file || zip_stat_index(archive, indices_.at(name), 0, &entry) != 0) {
    refuse("cannot read {}: {}", name, zip_strerror(archive));
  }

  const auto copy = std::make_shared<std::vector<std::byte>>();
  const std::byte* in_place = nullptr;
  std::vector<std::byte> chunk(std::min<std::size_t>(entry.size, kChunkBytes) + 1);
  std::size_t size = 0;
  zip_int64_t count = 0;
  while (size <= entry.size && (count = zip_fread(file.get(), chunk.data(), chunk.size())) > 0) {
    if (size == 0 && entry.comp_method == ZIP_CM_STORE && entry.encryption_method == ZIP_EM_NONE) {
      const std::byte* start = source_->bytes.span.data() + source_->position - count;
      if (is_aligned(start)) in_place = start;
    }
    if (in_place == nullptr) {
      copy->reserve(entry.size);
      copy->insert(copy->end(), chunk.begin(), chunk.begin() + count);
    }
    size += count;
  }
  // PyTorch can be told to leave the checksum zero.
  if (size != entry.size || (count < 0 && entry.crc != 0)) {
    refuse("the file is damaged: {} does not match its checksum", name);
  }
  return in_place != nullptr ? Bytes{{in_place, size}, source_->bytes.owner} : Bytes{*copy, copy};
}

}  // namespace ingot::compiler
