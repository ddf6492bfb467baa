// Says which word each clip holds, with no operating system and no heap.
#include <algorithm>
#include <cstddef>

#include "board.h"
#include "clips.h"
#include "keywords.h"

namespace {

constexpr ingot::MemorySizes kSizes = keywords::kForwardMemory;
alignas(64) std::byte workspace[kSizes.workspace_bytes()];
alignas(64) std::byte outputs[kSizes.output_bytes];

bool report(const ingot::Error& error) {
  board::print(error.message());
  board::print("\n");
  return false;
}

}  // namespace

bool run_program() {
  const auto weights = keywords::Weights::embedded();
  if (!weights) return report(weights.error());
  const ingot::Memory memory = {{}, {workspace, sizeof(workspace)}, {outputs, sizeof(outputs)}};
  for (const float* clip : kClips) {
    board::take_ticks();
    const auto scores = keywords::forward(*weights, memory, nullptr, {clip, {1, 1, 49, 10}});
    const std::uint32_t ticks = board::take_ticks();
    if (!scores) return report(scores.error());
    board::print("heard ");
    board::print(kWords[std::max_element(scores->begin(), scores->end()) - scores->begin()]);
    board::print(" in ");
    board::print(ticks);
    board::print(" ticks\n");
  }
  board::print(board::stack_bytes());
  board::print(" bytes of stack\n");
  return true;
}
