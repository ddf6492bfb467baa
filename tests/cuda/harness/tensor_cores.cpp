// The instructions in which the lanes of a warp exchange registers.
#include <device_launch_parameters.h>

#include <array>
#include <cmath>
#include <cstring>

#include "launch.h"
#include "threads.h"

namespace emulator {
namespace {

/// Gives each lane what all of its warp have offered. A lane may be one turn ahead of the others.
template <typename Offer>
const Offer* exchange_offers(const Offer& own) {
  static std::array<std::array<Offer, kMostThreads>, 2> offers;
  static std::array<bool, kMostThreads> turns;
  const unsigned thread = threadIdx.x;
  auto& present = offers[turns[thread] = !turns[thread]];
  present[thread] = own;
  meet_warp(WarpOperation::kVote, ~0U, 0, 0, 32, Site::here());
  return &present[thread / 32 * 32];
}

}  // namespace

void deal_matrices(unsigned* words, const unsigned* own_row) {
  std::array<unsigned, 4> own;
  std::memcpy(own.data(), own_row, sizeof own);
  const unsigned lane = threadIdx.x % 32;
  const auto* rows = exchange_offers(own);
  for (unsigned i = 0; i < 4; ++i) words[i] = rows[8 * i + lane / 4][lane % 4];
}

void multiply_fragments(float* sums, const Fragments& own) {
  const unsigned lane = threadIdx.x % 32;
  const Fragments* lanes = exchange_offers(own);
  for (unsigned i = 0; i < 4; ++i) {
    const Fragments* row = lanes + lane / 4 * 4;
    const Fragments* column = lanes + (lane % 4 * 2 + i % 2) * 4;
    double sum = sums[i];
    for (unsigned word = 0; word < 8; ++word) {
      const float* a = row[word % 4].a[word / 4 * 2 + i / 2];
      const float* b = column[word % 4].b[word / 4];
      sum += double{a[0]} * b[0] + double{a[1]} * b[1];
    }
    // Tensor cores round towards zero.
    sums[i] = static_cast<float>(sum);
    if (std::isfinite(sums[i]) && std::abs(sums[i]) > std::abs(sum))
      sums[i] = std::nextafter(sums[i], 0.0F);
  }
}

}  // namespace emulator
