// Finds the process's control group in /proc, and reads the quotas from there up.
#include "os/cgroup.h"

#if INGOT_HAS_THREADS && defined(__linux__)
#include <cstdio>
#include <cstring>

namespace ingot::INGOT_ABI {
namespace {

/// The widths in the formats below are one less.
constexpr int kPathBytes = 1024;

/// Calls `use` with each line of a file, if there is one.
template <typename Use>
void for_each_line(const char* folder, const char* name, const Use& use) {
  char text[4 * kPathBytes];
  std::snprintf(text, sizeof(text), "%s%s", folder, name);
  std::FILE* file = std::fopen(text, "re");
  if (file == nullptr) return;
  while (std::fgets(text, sizeof(text), file) != nullptr) use(text);
  std::fclose(file);
}

bool lists_cpu(const char* words) {
  for (const char* word = words; (word = std::strstr(word, "cpu")) != nullptr; ++word) {
    if ((word == words || word[-1] == ',') && (word[3] == ',' || word[3] == '\0')) return true;
  }
  return false;
}

Index stricter_quota(Index a, Index b) { return a == 0 || b == 0 ? a + b : min(a, b); }

Index quota_of_group(const char* folder) {
  long long quota = 0;
  long long period = 0;
  // The kernel writes these numbers, so they are in range. Anything else means no quota.
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion)
  for_each_line(folder, "/cpu.max",
                [&](const char* line) { std::sscanf(line, "%lld %lld", &quota, &period); });
  for_each_line(folder, "/cpu.cfs_quota_us",
                [&](const char* line) { std::sscanf(line, "%lld", &quota); });
  for_each_line(folder, "/cpu.cfs_period_us",
                [&](const char* line) { std::sscanf(line, "%lld", &period); });
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  return quota > 0 && period > 0 ? saturated(ceil_div(quota, period)) : 0;
}

/// For a line of mountinfo, if it mounts the hierarchy that `group` is in.
Index quota_under_mount(const char* root, const char* mount, const char* group, bool is_version_2) {
  char top[kPathBytes];
  char place[kPathBytes];
  char type[16];
  char options[kPathBytes];
  const char* rest = std::strstr(mount, " - ");
  if (rest == nullptr || std::sscanf(mount, "%*s %*s %*s %1023s %1023s", top, place) != 2 ||
      std::sscanf(rest, " - %15s %*s %1023s", type, options) != 2 ||
      std::strcmp(type, is_version_2 ? "cgroup2" : "cgroup") != 0 ||
      !(is_version_2 || lists_cpu(options))) {
    return 0;
  }
  // A container mounts only its own part of the hierarchy.
  const std::size_t hidden = std::strcmp(top, "/") == 0 ? 0 : std::strlen(top);
  const char* below = std::strncmp(group, top, hidden) == 0 ? group + hidden : "";
  char folder[3 * kPathBytes];
  std::snprintf(folder, sizeof(folder), "%s%s%s", root, place, below);
  const std::size_t mount_length = std::strlen(folder) - std::strlen(below);
  Index least = quota_of_group(folder);
  for (char* slash = nullptr; (slash = std::strrchr(folder + mount_length, '/')) != nullptr;) {
    *slash = '\0';
    least = stricter_quota(least, quota_of_group(folder));
  }
  return least;
}

}  // namespace

Index cgroup_cpus(const char* root) {
  Index least = 0;
  for_each_line(root, "/proc/self/cgroup", [&](const char* line) {
    char controllers[kPathBytes];
    char group[kPathBytes];
    const bool is_version_2 = std::sscanf(line, "0::%1023[^\n]", group) == 1;
    if (!is_version_2 &&
        (std::sscanf(line, "%*[^:]:%1023[^:]:%1023[^\n]", controllers, group) != 2 ||
         !lists_cpu(controllers))) {
      return;
    }
    for_each_line(root, "/proc/self/mountinfo", [&](const char* mount) {
      least = stricter_quota(least, quota_under_mount(root, mount, group, is_version_2));
    });
  });
  return least;
}

}  // namespace ingot::INGOT_ABI
#endif
