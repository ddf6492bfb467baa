// Runs a kernel's threads, as fibers that switch only where they wait for each other.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "launch.h"

namespace emulator {

constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kMostArgumentBytes = 4096;

/// A launch, with copies of its arguments.
struct KernelCall {
  Kernel kernel;
  dim3 grid, block;
  std::vector<std::vector<char>> arguments;
  int device;
  std::size_t dynamic_shared_bytes;
};

void run_kernel(const KernelCall& call);

/// For the end of a message. Empty outside a kernel.
std::string describe_running_thread();

}  // namespace emulator
