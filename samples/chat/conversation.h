// A conversation with the compiled model. Its history is the runner's key-value cache, so each
// token passes through the model once.
#pragma once

#include <ingot/generation.h>

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>

#include "smollm2.h"
#include "tokenizer.h"

/// After this, the conversation is still in order: it takes a shorter message, or a reset.
struct CacheFull : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Conversation {
 public:
  struct Options {
    std::string system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
    float temperature = 0;
    int threads = 0;
  };

  Conversation(const smollm2::Weights& weights, const Tokenizer& tokenizer, Options options);

  /// Forgets everything but the system prompt.
  void reset();

  /// Ends the last turn, adds the user's and begins the reply. Throws CacheFull.
  void say(const std::string& message);

  /// The reply's next token, or none at its end. Throws CacheFull.
  std::optional<Token> next();

  const Tokens& history() const { return history_; }

 private:
  const Tokenizer& tokenizer_;
  Options options_;
  smollm2::Runner runner_;
  ingot::TokenSampler sampler_;
  Tokens history_;
  std::size_t cached_ = 0;  // How much of the history the model has seen.
};
