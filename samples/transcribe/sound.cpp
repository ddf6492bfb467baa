#include "sound.h"

#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sndfile.hh>
#include <stdexcept>

namespace {

/// Reads to the end, since the header of a recording that was piped or cut short has a wrong
/// length.
Sound read_as_one_channel(SndfileHandle& file) {
  constexpr sf_count_t kBlockFrames = 4096;
  const int channels = file.channels();
  std::vector<float> block(kBlockFrames * channels);
  Sound sound;
  while (const sf_count_t frames = file.readf(block.data(), kBlockFrames)) {
    for (const float* frame = block.data(); frame != block.data() + frames * channels;
         frame += channels) {
      sound.push_back(std::accumulate(frame, frame + channels, 0.0f) / channels);
    }
  }
  return sound;
}

Sound resample(const Sound& sound, double rate) {
  if (rate == kSampleRate) return sound;
  Sound result(static_cast<std::size_t>(std::ceil(sound.size() / rate * kSampleRate)));
  std::size_t written = 0;
  if (const soxr_error_t error =
          soxr_oneshot(rate, kSampleRate, 1, sound.data(), sound.size(), nullptr, result.data(),
                       result.size(), &written, nullptr, nullptr, nullptr)) {
    throw std::runtime_error(error);
  }
  result.resize(written);
  return result;
}

/// The middle of the quietest tenth of a second among the five seconds before `end`.
const float* last_pause(const float* end) {
  constexpr std::size_t kMoment = kSampleRate / 10;
  const auto energy = [](const float* moment) {
    return std::inner_product(moment, moment + kMoment, moment, 0.0);
  };
  const float* quietest = end - 5 * kSampleRate;
  for (const float* moment = quietest; moment != end; moment += kMoment) {
    if (energy(moment) <= energy(quietest)) quietest = moment;
  }
  return quietest + kMoment / 2;
}

}  // namespace

Sound read_sound(const std::string& path) {
  SndfileHandle file(path);
  if (file.error()) throw std::runtime_error(file.strError());
  const Sound sound = read_as_one_channel(file);
  if (file.error()) throw std::runtime_error(file.strError());
  if (sound.empty()) throw std::runtime_error("it has no samples");
  if (!std::all_of(sound.begin(), sound.end(), [](float x) { return std::isfinite(x); })) {
    throw std::runtime_error("it has samples that are infinite or NaN");
  }
  return resample(sound, file.samplerate());
}

std::vector<Sound> split_at_pauses(const Sound& sound, std::size_t longest) {
  std::vector<Sound> parts;
  const float* const end = sound.data() + sound.size();
  for (const float* first = sound.data(); first != end; first += parts.back().size()) {
    const bool fits = static_cast<std::size_t>(end - first) <= longest;
    parts.emplace_back(first, fits ? end : last_pause(first + longest));
  }
  return parts;
}
