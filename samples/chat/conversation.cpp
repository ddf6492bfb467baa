#include "conversation.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace {

// The cache that export.py asks for, and the most that ingot.hub lets one call take.
constexpr std::size_t kCacheSlots = 4096, kLongestCall = 512;

void append(Tokens& tokens, const Tokens& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

ingot::RunnerOptions with_threads(int threads) {
  ingot::RunnerOptions options;
  options.threads = threads;
  return options;
}

ingot::SamplingOptions at_temperature(float temperature) {
  ingot::SamplingOptions options;
  options.temperature = temperature;
  options.seed = std::random_device{}();
  return options;
}

template <typename T>
T checked(const ingot::Result<T>& result) {
  if (!result) throw std::runtime_error(result.error().message());
  return *result;
}

}  // namespace

Conversation::Conversation(const smollm2::Weights& weights, const Tokenizer& tokenizer,
                           Options options)
    : tokenizer_(tokenizer),
      options_(std::move(options)),
      runner_(weights, with_threads(options_.threads)),
      sampler_(at_temperature(options_.temperature)) {
  reset();
}

void Conversation::reset() {
  // The cache needs no clearing, since the model attends to no slot past the position.
  cached_ = 0;
  history_ = {tokenizer_.start_of_turn()};
  append(history_, tokenizer_.encode("system\n" + options_.system));
}

void Conversation::say(const std::string& message) {
  Tokens turns;
  for (const std::string& turn : {"user\n" + message, std::string("assistant\n")}) {
    turns.push_back(tokenizer_.end_of_turn());
    append(turns, tokenizer_.encode("\n"));
    turns.push_back(tokenizer_.start_of_turn());
    append(turns, tokenizer_.encode(turn));
  }
  if (history_.size() + turns.size() > kCacheSlots) {
    throw CacheFull("the message needs " + std::to_string(turns.size()) + " tokens, but " +
                    std::to_string(std::min(history_.size(), kCacheSlots)) + " of the cache's " +
                    std::to_string(kCacheSlots) + " are in use");
  }
  append(history_, turns);
}

std::optional<Token> Conversation::next() {
  if (history_.size() > kCacheSlots) {
    throw CacheFull("the cache of " + std::to_string(kCacheSlots) + " tokens is full");
  }
  Token token = tokenizer_.end_of_turn();
  while (cached_ < history_.size()) {
    Tokens positions(std::min(history_.size() - cached_, kLongestCall));
    std::iota(positions.begin(), positions.end(), cached_);
    const auto scores = runner_.forward({&history_[cached_], {1, positions.size()}},
                                        {positions.data(), {positions.size()}});
    token = checked(sampler_.choose(checked(scores)));
    cached_ += positions.size();
  }
  if (token == tokenizer_.end_of_turn()) return std::nullopt;
  history_.push_back(token);
  return token;
}
