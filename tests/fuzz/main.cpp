// The functions that libFuzzer calls. It passes over the argument --target=NAME, which is ours.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "compiler/ir/context.h"
#include "compiler/ir/error.h"
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/targets.h"

namespace {
ingot::fuzz::Target target = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  constexpr std::string_view kFlag = "--target=";
  for (const std::string_view word : std::span(*words, *count)) {
    if (word.starts_with(kFlag)) target = ingot::fuzz::find_target(word.substr(kFlag.size()));
  }
  if (target == nullptr) {
    std::fputs("name a target with --target=NAME\n", stderr);
    std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const ingot::compiler::CompilerContext context;
  target({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const ingot::compiler::UserError&) {
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string changed = ingot::fuzz::mutate({data, data + size}, random);
  return std::copy_n(changed.begin(), std::min(changed.size(), room), data) - data;
}
// NOLINTEND(readability-identifier-naming)
