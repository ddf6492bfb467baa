// Finds the columns of a matrix that Winograd's inner product serves accurately, and their sums.
#include <ingot/cpu/pair_sums.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace ingot::INGOT_ABI {
namespace {

/// How many times the squares of a column's terms may grow by pairing. See kMaxRowGrowth.
constexpr double kMaxColumnGrowth = 10;
/// A signed sum is rarely more than this many times the root of its terms' squares.
constexpr double kMaxDeviations = 5;
/// Beyond this, a row that is scaled to the weights might overflow where it would not otherwise.
constexpr float kMaxPairedWeight = 1e9F;

struct PairedColumn {
  double sum = 0;
  double mean_square = 0;   ///< Of u * v.
  double usual_square = 0;  ///< Of a weight, whatever a few outliers are.
  bool is_tame = true, is_whole = true;
};

/// Of the columns of one panel, whose rows for this pass start at `panel`.
void measure_panel(const float* panel, const PairedPass& pass, PairedColumn* columns) {
  constexpr Index kClasses = 16;
  float energies[kClasses][kPanelWidth] = {};
  for (Index row = 0; row < pass.length; ++row) {
    for (Index lane = 0; lane < kPanelWidth; ++lane) {
      const float weight = panel[row * kPanelWidth + lane];
      energies[row % kClasses][lane] += weight * weight;
    }
  }
  double sums[kPanelWidth] = {}, squares[kPanelWidth] = {};
  for (Index row = 0; row < pass.pairs; ++row) {
    const double sign = row % 2 == 0 ? 1 : -1;
    for (Index lane = 0; lane < kPanelWidth; ++lane) {
      const double product = static_cast<double>(panel[row * kPanelWidth + lane]) *
                             panel[(row + pass.pairs) * kPanelWidth + lane];
      sums[lane] += sign * product;
      squares[lane] += product * product;
    }
  }
  for (Index lane = 0; lane < kPanelWidth; ++lane) {
    PairedColumn& column = columns[lane];
    float classes[kClasses];
    for (Index each = 0; each < kClasses; ++each) {
      classes[each] = energies[each][lane];
      column.is_tame &= classes[each] < kMaxPairedWeight * kMaxPairedWeight;
    }
    if (!column.is_tame) continue;
    std::nth_element(classes, classes + kClasses / 2, classes + kClasses);
    column.sum = sums[lane];
    column.mean_square = squares[lane] / static_cast<double>(pass.pairs);
    column.usual_square = classes[kClasses / 2] * kClasses / static_cast<double>(pass.length);
    for (Index row = 0; column.is_whole && row < pass.length; ++row) {
      const float weight = panel[row * kPanelWidth + lane];
      column.is_whole = weight == std::nearbyint(weight);
    }
  }
}

/// The square of the size to which rows are best scaled; zero if none will do.
double usual_square_of(std::vector<PairedColumn> columns) {
  const auto is_tame = [](const PairedColumn& column) { return column.is_tame; };
  if (!std::all_of(columns.begin(), columns.end(), is_tame)) return 0;
  const auto middle = columns.begin() + static_cast<std::ptrdiff_t>(columns.size() / 2);
  std::nth_element(columns.begin(), middle, columns.end(),
                   [](const auto& a, const auto& b) { return a.mean_square < b.mean_square; });
  const double square = std::sqrt(middle->mean_square);
  return square * kMaxPairedWeight * kMaxPairedWeight > 1 ? square : 0;
}

/// Whole numbers are left out, since whoever multiplies those may count on exact sums.
bool suits_pairing(const PairedColumn& column, double square, Index pairs) {
  const double most_squared = kMaxDeviations * kMaxDeviations * static_cast<double>(pairs);
  return square > 0 && !column.is_whole &&
         column.mean_square / square + square <= kMaxColumnGrowth * column.usual_square &&
         column.sum * column.sum <= most_squared * column.mean_square;
}

}  // namespace

void encode_pair_sums(const float* packed, Index k, Index n, float* sums) {
  for (Index number = 0; number < paired_passes(k); ++number, sums += pair_sums_stride(n)) {
    const PairedPass pass = paired_pass(k, number);
    std::vector<PairedColumn> columns(round_up(n, kPanelWidth));
    for (Index left = 0; left < n; left += kPanelWidth)
      measure_panel(packed + left * k + pass.start * kPanelWidth, pass, &columns[left]);
    columns.resize(n);
    const double square = usual_square_of(columns);
    std::fill_n(sums, pair_sums_stride(n), 0.0F);
    for (Index left = 0; left < n; left += kPairedStripWidth) {
      const Index right = min(left + kPairedStripWidth, n);
      bool suits = true;
      for (Index j = left; j < right; ++j) suits &= suits_pairing(columns[j], square, pass.pairs);
      for (Index j = left; j < right; ++j) {
        sums[kPanelWidth + j] =
            suits ? static_cast<float>(columns[j].sum) : std::numeric_limits<float>::quiet_NaN();
      }
      if (suits) sums[0] = static_cast<float>(std::sqrt(square));
    }
  }
}

}  // namespace ingot::INGOT_ABI
