// Sound files as Whisper hears them: one channel at 16 kHz.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

constexpr std::size_t kSampleRate = 16'000;

using Sound = std::vector<float>;

/// Reads whatever libsndfile does, averages the channels and resamples.
Sound read_sound(const std::string& path);

/// Cuts a sound into parts of at most `longest` samples, at quiet moments, so as to split no word.
std::vector<Sound> split_at_pauses(const Sound& sound, std::size_t longest);
