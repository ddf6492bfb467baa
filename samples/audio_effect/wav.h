// WAV files. Each failure is a std::runtime_error that names the file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Sound {
  std::uint32_t sample_rate = 0;
  std::vector<std::vector<float>> channels;  ///< All of one length, with full scale at 1.
};

/// Reads integers of 16, 24 or 32 bits, or floats of 32.
Sound read_wav(const std::string& path);

/// Writes floats.
void write_wav(const std::string& path, const Sound& sound);
