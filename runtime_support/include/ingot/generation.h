// Generates tokens from a language model's scores.
//
//   const auto step = [&](auto ids, auto positions) { return runner.forward(ids, positions); };
//   const auto end = ingot::generate(step, prompt, options, on_token);
#ifndef INGOT_GENERATION_H
#define INGOT_GENERATION_H

#include <ingot/result.h>
#include <ingot/view.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ingot::INGOT_ABI {

struct SamplingOptions {
  float temperature = 0;  ///< Zero takes the likeliest token.
  Index top_k = 0;        ///< If not zero, only so many of the likeliest can be drawn.
  float top_p = 1;        ///< Of those, only the fewest whose probabilities add up to this.
  std::uint64_t seed = 0;
};

/// The same seed draws the same numbers on every platform.
class TokenSampler {
 public:
  explicit TokenSampler(const SamplingOptions& options) : options_(options), state_(options.seed) {}

  Result<std::int64_t> choose(View<const float, 1> scores) {
    if (!(options_.temperature >= 0) || options_.top_k < 0 ||
        !(options_.top_p > 0 && options_.top_p <= 1)) {
      return Error::make(
          ErrorCode::kInvalidInput,
          "temperature and top_k must not be negative, and top_p must be above 0 and at most 1");
    }
    const float* best = std::max_element(scores.begin(), scores.end());
    if (best == scores.end() || !std::isfinite(*best) ||
        std::any_of(scores.begin(), scores.end(), [](float score) { return std::isnan(score); }))
      return Error::make(ErrorCode::kFault, "a score is NaN, or the best is not finite");
    if (options_.temperature == 0) return static_cast<std::int64_t>(best - scores.begin());

    candidates_.clear();
    for (Index token = 0; token < scores.size(); ++token)
      candidates_.push_back(
          {std::exp(static_cast<double>(scores(token) - *best) / options_.temperature), token});
    keep_likeliest();
    double rest = uniform() * total_odds();
    for (const Candidate& candidate : candidates_) {
      rest -= candidate.odds;
      if (rest < 0) return std::int64_t{candidate.token};
    }
    return static_cast<std::int64_t>(best - scores.begin());
  }

 private:
  struct Candidate {
    double odds;
    Index token;

    bool operator<(const Candidate& other) const {
      return odds != other.odds ? odds > other.odds : token < other.token;
    }
  };

  double total_odds() const {
    return std::accumulate(candidates_.begin(), candidates_.end(), 0.0,
                           [](double sum, const Candidate& each) { return sum + each.odds; });
  }

  void keep_likeliest() {
    const auto first = candidates_.begin();
    const auto top_k = static_cast<std::size_t>(options_.top_k);
    std::size_t sorted = 0;
    if (top_k > 0 && top_k < candidates_.size()) {
      std::partial_sort(first, first + options_.top_k, candidates_.end());
      candidates_.resize(sorted = top_k);
    }
    if (options_.top_p == 1) return;
    double missing = options_.top_p * total_odds();
    std::size_t kept = 0;
    while (kept < candidates_.size() && missing > 0) {
      // A few of the vocabulary are nearly always enough, so it is sorted only as far as needed.
      if (kept >= sorted) {
        sorted = std::min<std::size_t>(8 * kept + 64, candidates_.size());
        std::partial_sort(first + kept, first + sorted, candidates_.end());
      }
      missing -= candidates_[kept++].odds;
    }
    candidates_.resize(kept);
  }

  /// In [0, 1), by SplitMix64.
  double uniform() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
  }

  SamplingOptions options_;
  std::uint64_t state_;
  std::vector<Candidate> candidates_;
};

struct GenerationOptions {
  SamplingOptions sampling = {};
  std::vector<std::int64_t> stop_tokens = {};
  Index max_new_tokens = kMaxIndex;
  /// Where in the cache the prompt goes, and how many tokens the cache and one call can take.
  Index first_position = 0, cache_slots = kMaxIndex, longest_call = kMaxIndex;
};

enum class GenerationEnd { kStopToken, kMaxNewTokens, kCacheFull, kCallback };

/// `step(ids, positions)` appends [1, n] tokens to the model's cache, and gives a Result with the
/// scores of the token after them. `on_token` gets each new token but a stop token, and returns
/// whether to go on. The last that it gets may not be in the cache.
template <typename Step, typename OnToken>
Result<GenerationEnd> generate(const Step& step, const std::vector<std::int64_t>& prompt,
                               const GenerationOptions& options, const OnToken& on_token) {
  const Index room = options.cache_slots - options.first_position;
  if (prompt.empty() || static_cast<Index>(prompt.size()) > room) {
    return Error::make(ErrorCode::kInvalidInput,
                       "the prompt has %lld tokens, but must have 1 to %lld",
                       static_cast<long long>(prompt.size()), as_long(room));
  }
  TokenSampler sampler(options.sampling);
  std::vector<std::int64_t> unseen = prompt, positions;
  Index position = options.first_position;
  for (Index count = 0; count < options.max_new_tokens; ++count) {
    if (position == options.cache_slots) return GenerationEnd::kCacheFull;
    View<const float, 1> scores;
    for (std::size_t done = 0; done < unseen.size(); done += positions.size()) {
      positions.resize(std::min<std::size_t>(unseen.size() - done, max(options.longest_call, 1)));
      for (std::int64_t& each : positions) each = position++;
      const auto result = step(View<const std::int64_t, 2>{&unseen[done], {1, positions.size()}},
                               View<const std::int64_t, 1>{positions.data(), {positions.size()}});
      if (!result) return result.error();
      scores = *result;
    }
    const Result<std::int64_t> token = sampler.choose(scores);
    if (!token) return token.error();
    if (std::count(options.stop_tokens.begin(), options.stop_tokens.end(), *token) > 0)
      return GenerationEnd::kStopToken;
    if (!on_token(*token)) return GenerationEnd::kCallback;
    unseen.assign(1, *token);
  }
  return GenerationEnd::kMaxNewTokens;
}

}  // namespace ingot::INGOT_ABI

#endif
