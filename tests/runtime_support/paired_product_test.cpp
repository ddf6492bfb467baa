// Winograd's inner product against the plain sum: its error, and where it steps aside.
#include <ingot/cpu/dot_products.h>
#include <ingot/cpu/pair_sums.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernel_rig.h"

namespace ingot::testing {
namespace {

using Change = std::function<float(float value, Index row, Index column)>;

float unchanged(float value, Index /*row*/, Index /*column*/) { return value; }

struct Operands {
  Operands(Index m, Index n, Index k, const Change& of_a = unchanged,
           const Change& of_b = unchanged)
      : gemm{m, n, k},
        a(m * k),
        b(k * n),
        panels(round_up(n, kPanelWidth) * k),
        sums(paired_passes(k) * pair_sums_stride(n)),
        expected(m * n) {
    for (Index i = 0; i < m * k; ++i) a[i] = of_a(a[i], i / k, i % k);
    for (Index i = 0; i < k * n; ++i) b[i] = of_b(b[i] / 16, i / n, i % n);
    std::ranges::copy(packed(b.data(), 1, k, n), panels.data());
    encode_pair_sums(panels.data(), k, n, sums.data());
    for (Index i = 0; i < m * k; ++i) {
      for (Index j = 0; j < n; ++j) expected[i / k * n + j] += double{a[i]} * b[i % k * n + j];
    }
    gemm.a = a.data();
    gemm.a_row_stride = k;
    gemm.b = panels.data();
    gemm.b_is_packed = true;
    gemm.pair_sums = sums.data();
  }

  /// The squared error of each element, on the best instruction set.
  std::vector<double> errors(bool is_paired) const {
    const bool before = uses_paired_products();
    use_paired_products(is_paired);
    const Floats scratch(kScratchBytesPerThread / sizeof(float));
    Context context(nullptr, reinterpret_cast<std::byte*>(scratch.data()));
    std::vector<double> squares(expected.size());
    kernels_of(best_isa()).gemm(context, gemm, [&](const Block& block) {
      for (Index i = block.row_begin; i < block.row_end; ++i) {
        for (Index j = block.column_begin; j < block.column_end; ++j)
          squares[i * gemm.n + j] =
              std::pow(block.row(i)[j - block.column_begin] - expected[i * gemm.n + j], 2);
      }
    });
    use_paired_products(before);
    return squares;
  }

  Gemm gemm;
  Floats a, b, panels, sums;
  std::vector<double> expected;
};

void check_values_of(const Operands& operands) {
  const bool before = uses_paired_products();
  use_paired_products(true);
  check_matrix(operands.expected, operands.gemm.n, 1e-8 * static_cast<double>(operands.gemm.k),
               [&](auto& kernels, auto& context, auto epilogue) {
                 kernels.gemm(context, operands.gemm, epilogue);
               });
  use_paired_products(before);
}

/// Over each set of like rows and of neighbouring columns. One element's error may be small by
/// luck.
void check_error_within_four_times(const Operands& operands) {
  const Index m = operands.gemm.m, n = operands.gemm.n;
  const std::vector<double> paired = operands.errors(true), plain = operands.errors(false);
  std::vector<double> margins(m + n);
  for (Index i = 0; i < m * n; ++i) {
    for (const Index line : {i / n % 24, m + i % n / 8}) margins[line] += 16 * plain[i] - paired[i];
  }
  CHECK(std::ranges::min(margins) >= 0);
}

TEST_CASE("paired products are right across tiles, strips and passes") {
  for (Index m = kMinPairedRows; m <= kMinPairedRows + 8; ++m) check_values_of({m, 100, 101});
  check_values_of({170, 130, 96});
  check_values_of({33, 410, 800});
  check_values_of({21, 97, 1541});
}

TEST_CASE("paired products treat infinities and NaN as the plain sum does") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Change spoil = [&](float value, Index row, Index column) {
    if (row % 5 != 0 || column != row * 4) return value;
    return row % 10 == 0 ? kInfinity : std::numeric_limits<float>::quiet_NaN();
  };
  check_values_of({30, 128, 101, spoil});
  check_values_of({30, 128, 101, unchanged, spoil});
}

TEST_CASE("paired products stay within four times the error of the plain sum") {
  const Change scaled_rows = [](float x, Index row, Index) {
    return std::ldexp(x, static_cast<int>(row % 64) - 32);
  };
  const Change scaled_columns = [](float x, Index, Index column) {
    return x * std::pow(1.03F, static_cast<float>(column));
  };
  const Change positive = [](float x, Index, Index) { return x + 3; };
  const Change sparse = [](float x, Index, Index) { return x > 0.7F ? x : 0; };
  const Change outliers = [](float x, Index row, Index column) {
    return column % 128 == 5 ? x * std::ldexp(1.0F, static_cast<int>(row % 24)) : x;
  };
  const Change ignoring_outliers = [](float x, Index row, Index) { return row % 128 == 5 ? 0 : x; };
  const Change alternating = [](float x, Index, Index column) {
    return column < 128 && column % 2 == 0 ? x / 9 - 1 : x / 9 + 1;
  };
  for (const Change& of_a :
       {Change(unchanged), scaled_rows, positive, sparse, outliers, alternating}) {
    for (const Change& of_b : {Change(unchanged), scaled_columns, sparse, ignoring_outliers}) {
      check_error_within_four_times({96, 160, 384, of_a, of_b});
    }
  }
}

TEST_CASE("products of whole numbers stay exact") {
  const Change whole = [](float x, Index, Index) { return std::round(x * 300); };
  const std::vector<double> errors = Operands(40, 96, 192, whole, whole).errors(true);
  CHECK(std::reduce(errors.begin(), errors.end()) == 0);
}

TEST_CASE("ordinary operands are paired") {
  const Operands operands(40, 96, 192);
  CHECK(operands.sums[0] > 0);
  if (best_isa() == Isa::kAvx512) CHECK(operands.errors(true) != operands.errors(false));
}

}  // namespace
}  // namespace ingot::testing
