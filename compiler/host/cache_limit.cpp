#include "compiler/host/cache_limit.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <regex>
#include <vector>

#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kDefaultMegabytes = 4000;
/// Another process may be about to load what it has just found there.
constexpr std::chrono::minutes kGrace(1);
/// No build takes this long, so an entry without its product was left by one that was killed.
constexpr std::chrono::hours kLongestBuild(24);

std::uintmax_t limit_in_bytes() {
  const char* value = std::getenv("INGOT_CACHE_MAX_MB");
  const std::string_view text = value != nullptr ? value : "";
  std::uint32_t megabytes = kDefaultMegabytes;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (error != std::errc() || end != text.end()))
    refuse("INGOT_CACHE_MAX_MB must be a whole number, not {:?}", text);
  return std::uintmax_t{megabytes} * 1'000'000;
}

struct Entry {
  fs::path path;
  fs::file_time_type used;
  std::uintmax_t bytes = 0;
  bool is_finished = false;
  bool has_source = false;
};

/// Other processes add and remove files meanwhile, so no error here is one.
std::vector<Entry> entries_of(const fs::path& cache) {
  static const std::regex kName(R"((\w+-|libtorch\.)[0-9a-f]{16})");
  std::vector<Entry> entries;
  std::error_code ignored;
  for (const fs::directory_entry& folder : fs::directory_iterator(cache, ignored)) {
    if (folder.is_symlink(ignored) || !std::regex_match(folder.path().filename().string(), kName))
      continue;
    Entry entry{folder.path(), folder.last_write_time(ignored)};
    for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
      const std::string name = file.path().filename();
      entry.is_finished |= name == "model.so" || name == "prelude.h.gch" || name == "build.log";
      entry.has_source |= name == "prelude.h" || name.ends_with("_c.h");
      if (const std::uintmax_t bytes = file.file_size(ignored); !ignored) entry.bytes += bytes;
    }
    if (entry.has_source) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

void mark_as_used(const fs::path& entry) {
  std::error_code read_only;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), read_only);
}

void trim_cache(const fs::path& cache) {
  const std::uintmax_t limit = limit_in_bytes();
  std::vector<Entry> entries = entries_of(cache);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    const auto age = fs::file_time_type::clock::now() - entry.used;
    std::error_code ignored;
    if (total > limit && age > (entry.is_finished ? kGrace : kLongestBuild))
      fs::remove_all(entry.path, ignored);
  }
}

}  // namespace ingot::compiler
