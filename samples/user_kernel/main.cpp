// Finds the bursts of a test signal, block by block.
#include <cmath>
#include <cstdio>

#include "onsets.h"

namespace {

constexpr int kBlock = 512, kBlocks = 2;

int report(const ingot::Error& error) {
  std::fprintf(stderr, "find_onsets: %s\n", error.message());
  return 1;
}

/// Silence, with a tone in the last 100 of every 300 samples.
float signal_at(int position) {
  return position % 300 >= 200 ? std::sin(0.5F * static_cast<float>(position)) : 0;
}

}  // namespace

int main() {
  const auto weights = onsets::Weights::load(ONSETS_WEIGHTS_PATH);
  if (!weights) return report(weights.error());
  onsets::Runner runner(*weights);

  float samples[2 * kBlock];
  for (int start = 0; start < kBlocks * kBlock; start += kBlock) {
    for (int time = 0; time < kBlock; ++time) {
      samples[time] = samples[kBlock + time] = signal_at(start + time);
    }
    const auto found = runner.forward({samples, {2, kBlock}});
    if (!found) return report(found.error());
    for (const auto onset : *found) {
      std::printf("onset at sample %d\n", start + static_cast<int>(onset));
    }
  }
}
