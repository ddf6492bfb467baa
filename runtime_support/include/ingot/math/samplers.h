// Distributions that are sampled by rejection. Each sample takes 64 random bits, and stretches them
// to as many numbers as it needs. Part of special.h.
#ifndef INGOT_MATH_SAMPLERS_H
#define INGOT_MATH_SAMPLERS_H

#include <ingot/host_device.h>
#include <ingot/math.h>

#include <cmath>
#include <cstdint>

namespace ingot::INGOT_ABI::math::special {

/// log(2 pi) / 2.
constexpr double kHalfLogTurn = 0.9189385332046728;

class RandomStream {
 public:
  INGOT_HOST_DEVICE explicit RandomStream(std::uint64_t key) : key_(key) {}

  /// In (0, 1), by Steele, Lea and Flood's SplitMix.
  INGOT_HOST_DEVICE double uniform() {
    std::uint64_t bits = key_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (static_cast<double>(static_cast<std::int64_t>((bits ^ bits >> 31) >> 12)) + 0.5) *
           0x1p-52;
  }

  /// By Marsaglia's polar method.
  INGOT_HOST_DEVICE double normal() {
    for (;;) {
      const double x = 2 * uniform() - 1, y = 2 * uniform() - 1, square = x * x + y * y;
      if (square < 1) return x * std::sqrt(-2 * std::log(square) / square);
    }
  }

 private:
  std::uint64_t key_;
};

/// log(k!) less Stirling's approximation of it, (k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2.
INGOT_HOST_DEVICE inline double stirling_rest(double k) {
  const double x = k + 1;
  if (k >= 10) return (1.0 / 12 - (1.0 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
  double factorial = 1;
  for (int factor = 2; factor <= k; ++factor) factorial *= factor;
  return std::log(factorial) - (k + 0.5) * std::log(x) + x - kHalfLogTurn;
}

/// The logarithm of a sample, since a small shape gives ones that underflow. The method is
/// Marsaglia and Tsang's.
INGOT_HOST_DEVICE inline double sample_log_gamma(double shape, std::uint64_t key) {
  if (!(shape > 0) || std::isinf(shape)) return std::log(shape);
  RandomStream random(key);
  const double shrinking = shape < 1 ? std::log(random.uniform()) / shape : 0;
  const double center = (shape < 1 ? shape + 1 : shape) - 1.0 / 3,
               spread = 1 / std::sqrt(9 * center);
  for (;;) {
    const double x = random.normal(), step = spread * x;
    if (step <= -1) continue;
    const double growth = step * (3 + step * (3 + step)), u = random.uniform();
    if (u < 1 - 0.0331 * x * x * x * x ||
        std::log(u) < x * x / 2 + center * (3 * std::log1p(step) - growth))
      return std::log(center * (1 + step) * (1 + step) * (1 + step)) + shrinking;
  }
}

/// By inversion, or for a larger rate by Hoermann's transformed rejection.
INGOT_HOST_DEVICE inline double sample_poisson(double rate, std::uint64_t key) {
  if (!std::isfinite(rate)) return rate;
  RandomStream random(key);
  if (rate < 10) {
    double count = 0, chance = std::exp(-rate), rest = random.uniform();
    while (rest > chance && chance > 0x1p-60) {
      rest -= chance;
      chance *= rate / ++count;
    }
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = 0.02483 * b - 0.059;
  for (;;) {
    const double u = random.uniform() - 0.5, v = random.uniform(), margin = 0.5 - std::fabs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0) continue;
    const double excess = k + 1 - rate;
    const double log_chance = excess - k * std::log1p(excess / rate) - std::log(k + 1) / 2 -
                              kHalfLogTurn - stirling_rest(k);
    if (std::log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)) <= log_chance)
      return k;
  }
}

/// For a chance of at most a half: by the gaps between successes, or as `sample_poisson` does.
INGOT_HOST_DEVICE inline double count_successes(double trials, double chance, RandomStream random) {
  if (trials * chance < 10) {
    const double log_failure = std::log1p(-chance);
    double count = -1;
    for (; trials >= 0; ++count) trials -= std::ceil(std::log(random.uniform()) / log_failure);
    return count;
  }
  const double deviation = std::sqrt(trials * chance * (1 - chance)), odds = chance / (1 - chance);
  const double b = 1.15 + 2.53 * deviation, a = 0.0248 * b + 0.01 * chance - 0.0873;
  const double mode = std::floor((trials + 1) * chance);
  for (;;) {
    const double u = random.uniform() - 0.5, v = random.uniform(), margin = 0.5 - std::fabs(u);
    const double k = std::floor((2 * a / margin + b) * u + trials * chance + 0.5);
    if (k < 0 || k > trials) continue;
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    // The logarithm of the chance of k over that of the mode.
    const double failures = trials - k + 1, usual_failures = trials - mode + 1;
    const double log_ratio = (mode + 0.5) * std::log((mode + 1) / (odds * usual_failures)) +
                             (trials + 1) * std::log1p((k - mode) / failures) +
                             (k + 0.5) * std::log(odds * failures / (k + 1)) + stirling_rest(mode) +
                             stirling_rest(trials - mode) - stirling_rest(k) -
                             stirling_rest(trials - k);
    if (std::log(v * (2.83 + 5.1 / b) * deviation / (a / (margin * margin) + b)) <= log_ratio)
      return k;
  }
}

INGOT_HOST_DEVICE inline double sample_binomial(double trials, double chance, std::uint64_t key) {
  if (trials <= 0 || chance <= 0) return 0;
  if (chance >= 1) return trials;
  if (!std::isfinite(trials * chance)) return trials * chance;
  const RandomStream random(key);
  return chance <= 0.5 ? count_successes(trials, chance, random)
                       : trials - count_successes(trials, 1 - chance, random);
}

}  // namespace ingot::INGOT_ABI::math::special

#endif
