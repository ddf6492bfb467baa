// The CPU quota, as read from made-up /proc and /sys folders.
#include "os/cgroup.h"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace ingot {
namespace {

Index cpus_with(const std::map<std::string, std::string>& files) {
  const auto root =
      std::filesystem::temp_directory_path() / ("ingot-cgroup-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const Index cpus = cgroup_cpus(root.c_str());
  std::filesystem::remove_all(root);
  return cpus;
}

TEST_CASE("the strictest quota of the process's own group and those above it counts") {
  CHECK(cpus_with({{"proc/self/cgroup", "0::/system/app/worker\n"},
                   {"proc/self/mountinfo",
                    "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
                   {"sys/fs/cgroup/system/cpu.max", "800000 100000\n"},
                   {"sys/fs/cgroup/system/app/cpu.max", "250000 100000\n"},
                   {"sys/fs/cgroup/system/app/worker/cpu.max", "max 100000\n"},
                   {"sys/fs/cgroup/system/other/cpu.max", "100000 100000\n"}}) == 3);
}

TEST_CASE("a container of version 1 has mounted only its own group") {
  CHECK(cpus_with({{"proc/self/cgroup", "5:cpuset:/box\n4:cpu,cpuacct:/box\n"},
                   {"proc/self/mountinfo",
                    "31 24 0:27 /box /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 2);
  CHECK(cpus_with({{"proc/self/cgroup", "0::/\n"}}) == 0);
}

}  // namespace
}  // namespace ingot
