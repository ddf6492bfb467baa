// Classifies a file of raw images on the GPU. Every copy and call goes on one stream of the
// program's own, and the host waits only once, at the end.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>

#include "classifier.h"

namespace {

using ingot::Index;

constexpr Index kSide = 32, kImageBytes = kSide * kSide * 3, kClasses = 10, kBatch = 8;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void check(const ingot::Error& error) {
  if (error) throw std::runtime_error(error.message());
}

template <typename T>
using Buffer = std::unique_ptr<T[], decltype(&cudaFree)>;

template <typename T>
Buffer<T> on_device(Index count) {
  void* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  return {static_cast<T*>(data), cudaFree};
}

/// Only copies of pinned memory leave the host free.
template <typename T>
Buffer<T> pinned(Index count) {
  void* data = nullptr;
  check(cudaMallocHost(&data, count * sizeof(T)));
  return {static_cast<T*>(data), cudaFreeHost};
}

std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

void classify(const classifier::Weights& weights, const std::uint8_t* images, Index count,
              float* probabilities) {
  const auto stream = make_stream();
  const auto batch = on_device<std::uint8_t>(kBatch * kImageBytes);
  ingot::cuda::RunnerOptions options;
  options.stream = stream.get();
  classifier::Runner runner(weights, options);

  for (Index first = 0; first < count; first += kBatch) {
    const Index size = std::min(kBatch, count - first);
    check(cudaMemcpyAsync(batch.get(), images + first * kImageBytes, size * kImageBytes,
                          cudaMemcpyHostToDevice, stream.get()));
    // The first batch of each size records a CUDA Graph, which later ones replay.
    const auto out = runner.forward({batch.get(), {size, kSide, kSide, 3}});
    check(out.error());
    check(cudaMemcpyAsync(probabilities + first * kClasses, out->data, out->size() * sizeof(float),
                          cudaMemcpyDeviceToHost, stream.get()));
  }
  check(runner.synchronize());
}

void classify_file(const std::string& path) {
  const auto weights = classifier::Weights::load(CLASSIFIER_WEIGHTS_PATH);
  check(weights.error());

  const auto bytes = static_cast<Index>(std::filesystem::file_size(path));
  const Index count = bytes / kImageBytes;
  if (count == 0 || bytes % kImageBytes != 0) {
    throw std::runtime_error(path + " does not hold whole images of 32 x 32 x 3 bytes");
  }
  const auto images = pinned<std::uint8_t>(bytes);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(images.get()), bytes)) {
    throw std::runtime_error("cannot read " + path);
  }

  const auto probabilities = pinned<float>(count * kClasses);
  classify(*weights, images.get(), count, probabilities.get());
  for (Index image = 0; image < count; ++image) {
    const float* row = &probabilities[image * kClasses];
    const float* best = std::max_element(row, row + kClasses);
    std::printf("class %td, probability %.6f\n", best - row, *best);
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::fputs("usage: cuda_stream IMAGES.rgb\n", stderr);
    return 2;
  }
  try {
    classify_file(words[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuda_stream: %s\n", error.what());
    return 1;
  }
}
