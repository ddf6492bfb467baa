// Runs a kernel on every instruction set and compares its results.
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {
constexpr testing::Kernels kKernels{gemm,
                                    convolution,
                                    winograd_convolution,
                                    depthwise_convolution,
                                    layer_norm,
                                    softmax,
                                    attention,
                                    masked_attention,
                                    recurrent};
}
#else
#include "kernel_rig.h"

#include <ingot/thread_pool.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <cmath>
#include <random>

#define INGOT_TARGET_SOURCE "kernel_rig.cpp"
#include <ingot/cpu/for_each_target.h>
#include <string>

namespace ingot::testing {
namespace {

/// It starts again with each test case, since those run in a random order.
std::minstd_rand& generator() {
  static std::minstd_rand numbers;
  static std::string test_case;
  const std::string running = Catch::getResultCapture().getCurrentTestName();
  if (running != test_case) numbers.seed();
  test_case = running;
  return numbers;
}

bool matches(float actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= tolerance;
}

}  // namespace

const Kernels& kernels_of(Isa isa) { return INGOT_FOR_ISA(isa, kKernels); }

Floats::Floats(Index count) {
  const Index page = sysconf(_SC_PAGESIZE);
  const std::size_t bytes = round_up(count * sizeof(float), page);
  void* address =
      mmap(nullptr, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(address != MAP_FAILED);
  mapping_ = {static_cast<std::byte*>(address), bytes + page};
  REQUIRE(mprotect(mapping_.data() + bytes, page, PROT_NONE) == 0);
  values_ = {reinterpret_cast<float*>(mapping_.data() + bytes) - count, std::size_t(count)};
  for (float& value : values_) value = std::uniform_real_distribution<float>(-1, 1)(generator());
}

Floats::Floats(const std::vector<float>& values) : Floats(std::ssize(values)) {
  std::ranges::copy(values, values_.begin());
}

Floats::~Floats() { munmap(mapping_.data(), mapping_.size()); }

std::vector<float> packed(const float* values, Index matrices, Index rows, Index columns) {
  const Index panels = ceil_div(columns, kPanelWidth);
  std::vector<float> result(matrices * panels * rows * kPanelWidth);
  for (Index matrix = 0; matrix < matrices; ++matrix) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        const Index panel = matrix * panels + column / kPanelWidth;
        result[(panel * rows + row) * kPanelWidth + column % kPanelWidth] = *values++;
      }
    }
  }
  return result;
}

void check_values(const std::vector<double>& expected, double tolerance,
                  const std::function<std::vector<float>(const Kernels&, Context&)>& compute) {
  constexpr Index kScratchFloats = kScratchBytesPerThread / sizeof(float);
  static ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(5)};
  static const Floats kScratch(5 * kScratchFloats);
  for (const Isa isa : runnable_isas()) {
    const Kernels& kernels = kernels_of(isa);
    for (ThreadPool& pool : pools) {
      CAPTURE(isa_name(isa), pool.threads());
      // Whatever a kernel reads of its scratch memory before writing it spoils the result.
      float* scratch = kScratch.data() + (5 - pool.threads()) * kScratchFloats;
      std::fill_n(scratch, pool.threads() * kScratchFloats, NAN);
      Context context(&pool, reinterpret_cast<std::byte*>(scratch));
      const std::vector<float> actual = compute(kernels, context);
      REQUIRE(actual.size() == expected.size());
      for (std::size_t i = 0; i < actual.size(); ++i) {
        if (matches(actual[i], expected[i], tolerance)) continue;
        FAIL("element " << i << " is " << actual[i] << ", not " << expected[i]);
      }
    }
  }
}

void check_matrix(const std::vector<double>& expected, Index columns, double tolerance,
                  const std::function<void(const Kernels&, Context&, Epilogue)>& compute) {
  check_values(expected, tolerance, [&](const Kernels& kernels, Context& context) {
    std::vector<float> result(expected.size());
    std::vector<std::atomic<int> > visits(expected.size());
    compute(kernels, context, [&](const Block& block) {
      for (Index row = block.row_begin; row < block.row_end; ++row) {
        for (Index column = block.column_begin; column < block.column_end; ++column) {
          result.at(row * columns + column) = block.row(row)[column - block.column_begin];
          ++visits[row * columns + column];
        }
      }
    });
    REQUIRE(std::ranges::all_of(visits, [](const auto& count) { return count == 1; }));
    return result;
  });
}

}  // namespace ingot::testing

#endif
