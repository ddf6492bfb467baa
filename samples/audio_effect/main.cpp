// Plays a WAV file through a streaming model, a block at a time, as an audio host would.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "overdrive.h"
#include "wav.h"

namespace {

/// The effect on one channel. All its memory is part of the object.
class Effect {
 public:
  ingot::Error prepare(const overdrive::Weights& weights) {
    weights_ = &weights;
    return overdrive::initialize_state(weights, {state_, sizeof(state_)});
  }

  /// Fit for an audio thread: it allocates nothing, takes no lock and makes no system call.
  ingot::Error process(const float* input, float* output, ingot::Index count) {
    const ingot::OutputBuffer destinations[] = {{output, count}};
    ingot::Memory memory;
    memory.state = {state_, sizeof(state_)};
    memory.workspace = {workspace_, sizeof(workspace_)};
    memory.destinations = destinations;
    return overdrive::forward(*weights_, memory, nullptr, {input, {count}}).error();
  }

 private:
  const overdrive::Weights* weights_ = nullptr;
  alignas(64) std::byte state_[overdrive::kStateBytes] = {};
  alignas(64) std::byte workspace_[overdrive::kForwardMemory.workspace_bytes()] = {};
};

void check(const ingot::Error& error) {
  if (error) throw std::runtime_error(error.message());
}

std::vector<ingot::Index> parse_block_sizes(char** first, char** last) {
  std::vector<ingot::Index> sizes;
  for (; first != last; ++first) {
    char* end = nullptr;
    sizes.push_back(std::strtoll(*first, &end, 10));
    if (*end != '\0' || sizes.back() < 1) {
      throw std::runtime_error(std::string(*first) + " is not a size of block");
    }
  }
  if (sizes.empty()) sizes.push_back(256);
  return sizes;
}

/// Takes blocks of the given sizes, in turn.
Sound play(const Sound& dry, const std::vector<ingot::Index>& block_sizes) {
  const auto weights = overdrive::Weights::load(OVERDRIVE_WEIGHTS_PATH);
  check(weights.error());
  std::vector<Effect> effects(dry.channels.size());
  for (Effect& effect : effects) check(effect.prepare(*weights));

  Sound wet = dry;
  const auto frames = static_cast<ingot::Index>(dry.channels[0].size());
  std::size_t block = 0;
  for (ingot::Index start = 0; start < frames; ++block) {
    const ingot::Index count = std::min(block_sizes[block % block_sizes.size()], frames - start);
    for (std::size_t channel = 0; channel < effects.size(); ++channel) {
      check(effects[channel].process(&dry.channels[channel][start], &wet.channels[channel][start],
                                     count));
    }
    start += count;
  }
  return wet;
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::fputs("usage: audio_effect IN.wav OUT.wav [BLOCK_SIZE...]\n", stderr);
    return 2;
  }
  try {
    write_wav(words[2], play(read_wav(words[1]), parse_block_sizes(words + 3, words + count)));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "audio_effect: %s\n", error.what());
    return 1;
  }
}
