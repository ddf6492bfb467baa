#include "tokenizer.h"

#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <cstdio>
#include <stdexcept>
#include <utility>

namespace {

std::string well_formed(std::string_view bytes) {
  std::string text;
  return icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
}

void log_errors(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

}  // namespace

Tokenizer::Tokenizer(const std::string& vocabulary_path) {
  llama_log_set(log_errors, nullptr);
  llama_model_params parameters = llama_model_default_params();
  parameters.vocab_only = true;
  model_.reset(llama_model_load_from_file(vocabulary_path.c_str(), parameters));
  if (!model_) throw std::runtime_error("cannot read " + vocabulary_path);
  vocabulary_ = llama_model_get_vocab(model_.get());
}

Tokens Tokenizer::encode(std::string_view text) const {
  const std::string valid = well_formed(text);
  std::vector<llama_token> tokens(valid.size());  // Every token has at least one byte.
  tokens.resize(llama_tokenize(vocabulary_, valid.data(), valid.size(), tokens.data(),
                               tokens.size(), /*add_special=*/false, /*parse_special=*/false));
  return {tokens.begin(), tokens.end()};
}

std::string Tokenizer::bytes(Token token) const {
  const auto spell = [&](char* buffer, std::size_t size) {
    return llama_token_to_piece(vocabulary_, token, buffer, size, /*lstrip=*/0, /*special=*/false);
  };
  std::string piece(-spell(nullptr, 0), '\0');  // With no room, it gives minus the size.
  spell(piece.data(), piece.size());
  return piece;
}

std::string CharacterStream::add(std::string_view bytes) {
  unfinished_ += bytes;
  auto whole = static_cast<std::int32_t>(unfinished_.size());
  U8_TRUNCATE_IF_INCOMPLETE(unfinished_.data(), 0, whole);
  std::string text = well_formed(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);
  return text;
}

std::string CharacterStream::finish() { return well_formed(std::exchange(unfinished_, {})); }
