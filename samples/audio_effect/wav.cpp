#include "wav.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string_view>

namespace {

constexpr std::uint16_t kIntegers = 1, kFloats = 3, kExtensible = 0xFFFE;

/// The start of the chunk "fmt ". It is little-endian, like every CPU that Ingot supports.
struct Format {
  std::uint16_t encoding, channels;
  std::uint32_t sample_rate, bytes_per_second;
  std::uint16_t bytes_per_frame, bits_per_sample;
};

/// Zeros stand in for bytes past the end.
template <typename T>
T read_at(std::string_view bytes, std::size_t offset) {
  T value = {};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), std::min(offset, bytes.size()));
  return value;
}

template <typename T>
void write(std::ostream& file, const T& value) {
  file.write(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string_view find_chunk(std::string_view file, std::string_view name, const std::string& path) {
  for (std::size_t offset = 12; offset + 8 <= file.size();) {
    const std::size_t size = read_at<std::uint32_t>(file, offset + 4);
    if (file.substr(offset, 4) == name) return file.substr(offset + 8, size);
    offset += 8 + size + size % 2;
  }
  throw std::runtime_error(path + " has no chunk '" + std::string(name) + "'");
}

float decode(std::string_view sample, std::uint16_t encoding) {
  if (encoding == kFloats) return read_at<float>(sample, 0);
  const std::uint32_t scaled = read_at<std::uint32_t>(sample, 0) << (32 - 8 * sample.size());
  return static_cast<float>(static_cast<std::int32_t>(scaled)) * 0x1p-31F;
}

}  // namespace

Sound read_wav(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot read " + path);
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  if (file.size() < 12 || file.compare(0, 4, "RIFF") != 0 || file.compare(8, 4, "WAVE") != 0) {
    throw std::runtime_error(path + " is not a WAV file");
  }
  const std::string_view description = find_chunk(file, "fmt ", path);
  auto format = read_at<Format>(description, 0);
  if (format.encoding == kExtensible) format.encoding = read_at<std::uint16_t>(description, 24);
  const int bits = format.bits_per_sample;
  const bool is_known = format.encoding == kIntegers ? bits == 16 || bits == 24 || bits == 32
                                                     : format.encoding == kFloats && bits == 32;
  if (!is_known || format.channels == 0) {
    throw std::runtime_error(path + " holds neither 16-, 24- or 32-bit integers nor 32-bit floats");
  }

  const std::string_view data = find_chunk(file, "data", path);
  const std::size_t width = bits / 8, samples = data.size() / width;
  Sound sound = {format.sample_rate, std::vector<std::vector<float>>(format.channels)};
  for (std::size_t index = 0; index < samples - samples % format.channels; ++index) {
    sound.channels[index % format.channels].push_back(
        decode(data.substr(index * width, width), format.encoding));
  }
  return sound;
}

void write_wav(const std::string& path, const Sound& sound) {
  const auto channels = static_cast<std::uint16_t>(sound.channels.size());
  const auto frame_bytes = static_cast<std::uint16_t>(channels * sizeof(float));
  const std::size_t frames = sound.channels[0].size();
  if (frames * frame_bytes > UINT32_MAX - 36) throw std::runtime_error(path + " would be too long");
  const auto data_bytes = static_cast<std::uint32_t>(frames * frame_bytes);

  std::ofstream file(path, std::ios::binary);
  write(file << "RIFF", 36 + data_bytes);
  write(file << "WAVEfmt ", std::uint32_t{sizeof(Format)});
  write(file, Format{kFloats, channels, sound.sample_rate, sound.sample_rate * frame_bytes,
                     frame_bytes, 32});
  write(file << "data", data_bytes);
  for (std::size_t frame = 0; frame < frames; ++frame) {
    for (const std::vector<float>& channel : sound.channels) write(file, channel[frame]);
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}
