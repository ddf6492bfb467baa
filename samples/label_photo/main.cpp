// Says what a JPEG photograph shows, with a ResNet-18 that Ingot compiled.
#include <turbojpeg.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "resnet18.h"

namespace {

constexpr int kSide = 224, kChannels = 3;

struct Photo {
  std::size_t width = 0, height = 0;
  std::vector<unsigned char> pixels;
};

Photo read_jpeg(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  const std::vector<unsigned char> bytes(std::istreambuf_iterator<char>(file), {});
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&](int status) {
    if (status != 0) throw std::runtime_error(path + ": " + tj3GetErrorStr(decoder.get()));
  };
  check(tj3DecompressHeader(decoder.get(), bytes.data(), bytes.size()));
  Photo photo;
  photo.width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH);
  photo.height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT);
  photo.pixels.resize(photo.width * photo.height * kChannels);
  check(
      tj3Decompress8(decoder.get(), bytes.data(), bytes.size(), photo.pixels.data(), 0, TJPF_RGB));
  return photo;
}

struct Interval {
  std::size_t begin, end;
};

/// The pixels that make up one of kSide cells, when the middle `side` of `size` pixels are kept.
Interval cell(int number, std::size_t side, std::size_t size) {
  const std::size_t margin = (size - side) / 2;
  return {margin + number * side / kSide, margin + ((number + 1) * side + kSide - 1) / kSide};
}

float mean(const Photo& photo, Interval rows, Interval columns, int channel) {
  float sum = 0;
  for (std::size_t y = rows.begin; y < rows.end; ++y) {
    for (std::size_t x = columns.begin; x < columns.end; ++x) {
      sum += photo.pixels[(y * photo.width + x) * kChannels + channel];
    }
  }
  return sum / static_cast<float>((rows.end - rows.begin) * (columns.end - columns.begin));
}

/// The largest square in the middle of the photograph, averaged down to the model's size.
std::vector<float> crop_and_scale(const Photo& photo) {
  const std::size_t side = std::min(photo.width, photo.height);
  std::vector<float> pixels;
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      for (int channel = 0; channel < kChannels; ++channel) {
        pixels.push_back(
            mean(photo, cell(y, side, photo.height), cell(x, side, photo.width), channel));
      }
    }
  }
  return pixels;
}

std::vector<float> classify(const std::vector<float>& pixels) {
  const auto weights = resnet18::Weights::load(RESNET18_WEIGHTS_PATH);
  if (!weights) throw std::runtime_error(weights.error().message());
  resnet18::Runner runner(*weights);
  const auto probabilities = runner.forward({pixels.data(), {kSide, kSide, kChannels}});
  if (!probabilities) throw std::runtime_error(probabilities.error().message());
  return {probabilities->begin(), probabilities->end()};
}

void print_likeliest(const std::vector<float>& probabilities, std::size_t count) {
  std::vector<std::string> labels;
  std::ifstream file(LABELS_PATH);
  for (std::string label; std::getline(file, label);) labels.push_back(label);
  if (labels.size() != probabilities.size()) throw std::runtime_error("cannot read " LABELS_PATH);

  std::vector<int> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return probabilities[a] > probabilities[b]; });
  order.resize(std::min(count, order.size()));
  for (const int i : order)
    std::printf("%-12.6g %3d  %s\n", probabilities[i], i, labels[i].c_str());
}

}  // namespace

int main(int count, char** arguments) {
  const long labels = count == 3 ? std::strtol(arguments[2], nullptr, 10) : 5;
  if (count < 2 || count > 3 || labels < 1) {
    std::fputs("usage: label_photo PHOTO.jpg [NUMBER_OF_LABELS]\n", stderr);
    return 2;
  }
  try {
    print_likeliest(classify(crop_and_scale(read_jpeg(arguments[1]))), labels);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "label_photo: %s\n", error.what());
    return 1;
  }
}
