// Greedy decoding with the compiled Whisper.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sound.h"
#include "whisper.h"

class Transcriber {
 public:
  struct Options {
    std::string language;  ///< A code such as "en". If empty, each sound's language is detected.
    int threads = 0;
  };

  Transcriber(const whisper::Weights& weights, const std::string& vocabulary_path,
              const Options& options);

  /// The words of a sound of any length, in UTF-8.
  std::string transcribe(const Sound& sound);

 private:
  using Token = std::int64_t;
  using Tokens = std::vector<Token>;

  struct Prediction {
    Token token, language;
  };

  Token control_token(const std::string& name) const;
  void listen(Sound window);
  Prediction predict(const Tokens& tokens, std::int64_t start);
  std::string write_down(Token language);

  std::vector<std::string> vocabulary_;
  std::optional<Token> language_;
  whisper::Runner runner_;
};
