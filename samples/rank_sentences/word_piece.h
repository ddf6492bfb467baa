// The tokenizer of the uncased BERT models.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

using Tokens = std::vector<std::int64_t>;

class WordPiece {
 public:
  /// The file has a token on each line. Throws std::runtime_error if it is no vocabulary.
  explicit WordPiece(const std::string& vocabulary_path);

  /// [CLS], the pieces of the UTF-8 text, then [SEP]: `limit` tokens at most.
  Tokens encode(const std::string& text, std::size_t limit) const;

 private:
  Tokens split_word(const std::string& word) const;

  std::unordered_map<std::string, std::int64_t> ids_;
};
