// Text to tokens and back, with llama.cpp's tokenizer. None of its inference is used.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

using Token = std::int64_t;
using Tokens = std::vector<Token>;

class Tokenizer {
 public:
  explicit Tokenizer(const std::string& vocabulary_path);

  /// Text that spells a control token stays text. Bytes that are not UTF-8 become U+FFFD.
  Tokens encode(std::string_view text) const;

  /// May be only a part of a character. A control token has none.
  std::string bytes(Token token) const;

  Token start_of_turn() const { return llama_vocab_bos(vocabulary_); }
  Token end_of_turn() const { return llama_vocab_eos(vocabulary_); }

 private:
  llama_model_ptr model_;
  const llama_vocab* vocabulary_ = nullptr;
};

/// Joins the bytes of successive tokens into whole UTF-8 characters.
class CharacterStream {
 public:
  /// The characters that these bytes complete.
  std::string add(std::string_view bytes);

  /// U+FFFD if a character is unfinished, and otherwise nothing.
  std::string finish();

 private:
  std::string unfinished_;
};
