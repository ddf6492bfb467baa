#include "tests/fuzz/zip_entries.h"

#include <zip.h>

#include <cstdio>

#include "compiler/frontend/zip_file.h"

namespace ingot::fuzz {

std::vector<ZipEntry> unzip(std::string_view file) {
  compiler::ZipFile archive({std::as_bytes(std::span(file))});
  std::vector<ZipEntry> entries;
  for (const std::string& name : archive.names()) {
    entries.push_back({name, std::string(archive.read(name).text())});
  }
  return entries;
}

std::string zip(const std::vector<ZipEntry>& entries) {
  zip_source_t* buffer = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_source_keep(buffer);
  zip_t* archive = zip_open_from_source(buffer, ZIP_TRUNCATE, nullptr);
  for (const auto& [name, contents] : entries) {
    zip_source_t* source = zip_source_buffer(archive, contents.data(), contents.size(), 0);
    const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0) {
      zip_source_free(source);
    } else {
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    }
  }
  if (zip_close(archive) != 0) zip_discard(archive);

  std::string file;
  if (zip_source_open(buffer) == 0) {
    zip_source_seek(buffer, 0, SEEK_END);
    file.resize(zip_source_tell(buffer));
    zip_source_seek(buffer, 0, SEEK_SET);
    zip_source_read(buffer, file.data(), file.size());
    zip_source_close(buffer);
  }
  zip_source_free(buffer);
  return file;
}

}  // namespace ingot::fuzz
