#include "word_piece.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <fstream>
#include <stdexcept>

namespace {

/// A word with more characters is unknown.
constexpr int kLongestWord = 100;

bool is_in(UChar32 character, std::uint32_t categories) {
  return (U_GET_GC_MASK(character) & categories) != 0;
}

/// Accents, control characters and what was not valid UTF-8.
bool is_dropped(UChar32 character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  return character == 0xFFFD ||
         is_in(character, U_GC_MN_MASK | U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK);
}

/// Punctuation, the symbols of ASCII, and Chinese characters.
bool is_a_word_alone(UChar32 character) {
  return is_in(character, character < 128 ? U_GC_P_MASK | U_GC_S_MASK : U_GC_P_MASK) ||
         u_hasBinaryProperty(character, UCHAR_UNIFIED_IDEOGRAPH);
}

/// Parts letters from their accents.
icu::UnicodeString decompose(const std::string& text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFDInstance(status);
  if (U_FAILURE(status)) throw std::runtime_error(u_errorName(status));
  return normalizer->normalize(icu::UnicodeString::fromUTF8(text), status);
}

/// In lower case. Some are empty.
std::vector<icu::UnicodeString> words_of(const icu::UnicodeString& text) {
  std::vector<icu::UnicodeString> words(1);
  for (int i = 0; i < text.length(); i = text.moveIndex32(i, 1)) {
    const UChar32 character = text.char32At(i);
    if (is_dropped(character)) continue;
    if (u_isUWhiteSpace(character)) {
      words.emplace_back();
    } else if (is_a_word_alone(character)) {
      words.insert(words.end(), {icu::UnicodeString(character), icu::UnicodeString()});
    } else {
      words.back().append(u_tolower(character));
    }
  }
  return words;
}

}  // namespace

WordPiece::WordPiece(const std::string& vocabulary_path) {
  std::ifstream file(vocabulary_path);
  std::int64_t id = 0;
  for (std::string token; std::getline(file, token);) ids_[token] = id++;
  if (ids_.count("[CLS]") + ids_.count("[SEP]") + ids_.count("[UNK]") != 3) {
    throw std::runtime_error("cannot read a vocabulary from " + vocabulary_path);
  }
}

Tokens WordPiece::encode(const std::string& text, std::size_t limit) const {
  Tokens tokens = {ids_.at("[CLS]")};
  for (const icu::UnicodeString& word : words_of(decompose(text))) {
    std::string bytes;
    const Tokens pieces = word.countChar32() <= kLongestWord ? split_word(word.toUTF8String(bytes))
                                                             : Tokens{ids_.at("[UNK]")};
    tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  }
  if (tokens.size() >= limit) tokens.resize(limit - 1);
  tokens.push_back(ids_.at("[SEP]"));
  return tokens;
}

/// Takes the longest known piece each time. No token ends within a character, so bytes will do.
Tokens WordPiece::split_word(const std::string& word) const {
  Tokens pieces;
  std::size_t begin = 0, end = word.size();
  while (begin < end) {
    const auto found = ids_.find((begin > 0 ? "##" : "") + word.substr(begin, end - begin));
    if (found == ids_.end()) {
      --end;
      continue;
    }
    pieces.push_back(found->second);
    begin = end;
    end = word.size();
  }
  return begin == word.size() ? pieces : Tokens{ids_.at("[UNK]")};
}
