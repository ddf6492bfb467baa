#include <ingot/generation.h>

#include <catch2/catch_test_macros.hpp>
#include <string>

namespace ingot {
namespace {

using Tokens = std::vector<std::int64_t>;

/// How often each token is drawn, for these probabilities.
std::vector<double> shares(const std::vector<float>& probabilities, SamplingOptions options) {
  constexpr int kDraws = 20000;
  std::vector<float> scores;
  for (const float each : probabilities) scores.push_back(std::log(each));
  std::vector<double> counts(scores.size());
  TokenSampler sampler(options);
  for (int draw = 0; draw < kDraws; ++draw)
    counts.at(*sampler.choose({scores.data(), {scores.size()}})) += 1.0 / kDraws;
  return counts;
}

bool are_near(const std::vector<double>& got, const std::vector<double>& wanted) {
  return std::equal(got.begin(), got.end(), wanted.begin(),
                    [](double a, double b) { return b == 0 ? a == 0 : std::abs(a - b) < 0.015; });
}

TEST_CASE("tokens are drawn by their probabilities, within top_k and top_p") {
  const std::vector<float> given = {0.1F, 0.4F, 0, 0.2F, 0.3F};
  CHECK(are_near(shares(given, {}), {0, 1, 0, 0, 0}));
  CHECK(are_near(shares(given, {1}), {0.1, 0.4, 0, 0.2, 0.3}));
  CHECK(are_near(shares(given, {0.5F}), {1.0 / 30, 16.0 / 30, 0, 4.0 / 30, 9.0 / 30}));
  CHECK(are_near(shares(given, {1, 2}), {0, 4.0 / 7, 0, 0, 3.0 / 7}));
  CHECK(are_near(shares(given, {1, 0, 0.75F}), {0, 4.0 / 9, 0, 2.0 / 9, 3.0 / 9}));
  CHECK(are_near(shares(given, {1, 3, 0.75F}), {0, 4.0 / 7, 0, 0, 3.0 / 7}));
  const std::vector<double> even = shares(std::vector(200, 0.005F), {1, 0, 0.499F});
  CHECK(std::count(even.begin(), even.end(), 0.0) == 100);
}

TEST_CASE("scores and options that mean nothing are refused") {
  const float scores[] = {1, NAN};
  CHECK(!TokenSampler({}).choose({scores, {2}}));
  CHECK(!TokenSampler({}).choose({scores, {0}}));
  CHECK(!TokenSampler({-1}).choose({scores, {1}}));
  CHECK(!TokenSampler({1, 0, 0}).choose({scores, {1}}));
}

TEST_CASE("generation feeds the prompt in pieces, and ends for each of its reasons") {
  Tokens cache, heard;
  std::vector<float> scores;
  const auto count_up = [&](View<const std::int64_t, 2> ids,
                            View<const std::int64_t, 1> positions) {
    CHECK(ids.size() <= 2);
    cache.resize(positions(0));
    cache.insert(cache.end(), ids.begin(), ids.end());
    scores.assign(20, 0);
    scores.at(cache.back() + 1) = 1;
    return Result<View<const float, 1>>({scores.data(), {20}});
  };
  const auto run = [&](GenerationOptions options) {
    heard.clear();
    options.longest_call = 2;
    return generate(count_up, {9, 8, 3}, options, [&](std::int64_t token) {
      heard.push_back(token);
      return token != 10;
    });
  };
  CHECK(*run({{}, {6}}) == GenerationEnd::kStopToken);
  CHECK((heard == Tokens{4, 5} && cache == Tokens{9, 8, 3, 4, 5}));
  CHECK(*run({{}, {}, 1}) == GenerationEnd::kMaxNewTokens);
  CHECK(heard == Tokens{4});
  CHECK(*run({{}, {}, 99, 1, 5}) == GenerationEnd::kCacheFull);
  CHECK(cache == Tokens{9, 9, 8, 3, 4});
  CHECK(*run({}) == GenerationEnd::kCallback);
  CHECK(std::string(run({{}, {}, 99, 0, 2}).error().message()) ==
        "the prompt has 3 tokens, but must have 1 to 2");
}

}  // namespace
}  // namespace ingot
