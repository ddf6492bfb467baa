// How the tuned kernels share their work among more threads than a test machine has.
#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "kernel_rig.h"

namespace ingot::testing {
namespace {

/// Runs every task on the calling thread, in the name of the one that the default pool starts it
/// on.
class CountingExecutor : public Executor {
 public:
  explicit CountingExecutor(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run(Index count, FunctionRef<void(Index, int)> task) override {
    for (Index index = 0; index < count; ++index) {
      owner = static_cast<int>(index * threads_ / count);
      task(index, 0);
    }
  }

  int owner = 0;

 private:
  int threads_;
};

/// Large enough for any operand here.
const float* operand() {
  static const Floats kValues(std::vector<float>(3 << 20, 1));
  return kValues.data();
}

using Kernel = std::function<void(const Kernels&, Context&, Epilogue)>;

/// The blocks that each thread gets.
std::vector<std::vector<Block>> shares_of(int threads, const Kernel& kernel) {
  static const Floats kScratch(kScratchBytesPerThread / sizeof(float));
  CountingExecutor executor(threads);
  Context context(&executor, reinterpret_cast<std::byte*>(kScratch.data()));
  std::vector<std::vector<Block>> shares(threads);
  kernel(kernels_of(best_isa()), context,
         [&](const Block& block) { shares[executor.owner].push_back(block); });
  return shares;
}

/// The mean share of the result's elements over the largest.
double evenness(int threads, const Kernel& kernel) {
  std::vector<double> elements;
  for (const std::vector<Block>& share : shares_of(threads, kernel)) {
    Index count = 0;
    for (const Block& block : share) {
      count += (block.row_end - block.row_begin) * (block.column_end - block.column_begin);
    }
    elements.push_back(static_cast<double>(count));
  }
  return std::reduce(elements.begin(), elements.end()) / threads / std::ranges::max(elements);
}

Kernel product(Index m, Index n, Index k) {
  const Gemm gemm{m, n, k, 1, 1, operand(), k, 0, 0, operand(), true};
  return
      [=](auto& kernels, auto& context, auto epilogue) { kernels.gemm(context, gemm, epilogue); };
}

Kernel winograd(Index side, Index channels) {
  const Window window{side, side, 3, 1, 1};
  const WinogradConvolution c{1, channels, channels, window, window, 4, operand(), operand()};
  return [=](auto& kernels, auto& context, auto epilogue) {
    kernels.winograd_convolution(context, c, epilogue);
  };
}

Kernel depthwise(Index side, Index channels) {
  const Window window{side, side, 7, 1, 3};
  const DepthwiseConvolution c{1, channels, window, window, operand(), operand()};
  return [=](auto& kernels, auto& context, auto epilogue) {
    kernels.depthwise_convolution(context, c, epilogue);
  };
}

TEST_CASE("Kernels share their work evenly among few threads or many") {
  for (const int threads : {2, 3, 6, 16, 64}) {
    CAPTURE(threads);
    const double least = threads <= 6 ? 0.88 : 0.75;
    for (const auto [m, n, k] : {std::array{128, 768, 400},
                                 {64, 576, 1536},
                                 {1500, 384, 96},
                                 {49, 2048, 512},
                                 {196, 256, 1024},
                                 {3136, 64, 256},
                                 {16, 4096, 768}}) {
      CAPTURE(m, n, k);
      CHECK(evenness(threads, product(m, n, k)) >= least);
    }
    for (const auto [side, channels] : {std::array{56, 64}, {28, 128}, {16, 256}}) {
      CAPTURE(side, channels);
      CHECK(evenness(threads, winograd(side, channels)) >= least);
    }
    CHECK(evenness(threads, depthwise(56, 96)) >= least);
  }
}

TEST_CASE("In a large image, each thread keeps to the same band of pixels from kernel to kernel") {
  constexpr Index kSide = 56, kPixels = kSide * kSide;
  for (const int threads : {2, 4, 16}) {
    for (const Kernel& kernel :
         {product(kPixels, 256, 64), winograd(kSide, 64), depthwise(kSide, 96)}) {
      const auto shares = shares_of(threads, kernel);
      for (int thread = 0; thread < threads; ++thread) {
        for (const Block& block : shares[thread]) {
          // A tile of Winograd's is four lines high.
          CHECK(block.row_begin >= kPixels * thread / threads - 4 * kSide);
          CHECK(block.row_end <= kPixels * (thread + 1) / threads + 4 * kSide);
        }
      }
    }
  }
}

}  // namespace
}  // namespace ingot::testing
