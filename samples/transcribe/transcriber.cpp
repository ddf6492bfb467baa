#include "transcriber.h"

#include <unicode/unistr.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <utility>

namespace {

// The sizes of the model's sound and of its transcript.
constexpr std::size_t kWindowSamples = 30 * kSampleRate;
constexpr std::int64_t kLongestTranscript = 448;

/// export.py describes the format.
std::vector<std::string> read_vocabulary(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<std::string> pieces;
  for (std::streamsize size = 0; file >> size;) {
    file.ignore().read(pieces.emplace_back(size, '\0').data(), size);
  }
  if (!file.eof()) throw std::runtime_error("cannot read " + path);
  return pieces;
}

ingot::RunnerOptions with_threads(int threads) {
  ingot::RunnerOptions options;
  options.threads = threads;
  return options;
}

}  // namespace

Transcriber::Transcriber(const whisper::Weights& weights, const std::string& vocabulary_path,
                         const Options& options)
    : vocabulary_(read_vocabulary(vocabulary_path)),
      runner_(weights, with_threads(options.threads)) {
  if (options.language.empty()) return;
  // The languages are the tokens between these two.
  for (Token token = control_token("startoftranscript") + 1, end = control_token("translate");
       token < end; ++token) {
    if (vocabulary_[token] == "<|" + options.language + "|>") language_ = token;
  }
  if (!language_) {
    throw std::runtime_error(options.language + " is not a language's code, such as en or de");
  }
}

std::string Transcriber::transcribe(const Sound& sound) {
  std::optional<Token> language = language_;
  std::string bytes;
  for (Sound& window : split_at_pauses(sound, kWindowSamples)) {
    listen(std::move(window));
    if (!language) language = predict({control_token("startoftranscript")}, 0).language;
    bytes += write_down(*language);
  }
  std::string text;
  return icu::UnicodeString::fromUTF8(bytes).trim().toUTF8String(text);
}

Transcriber::Token Transcriber::control_token(const std::string& name) const {
  const auto found = std::find(vocabulary_.rbegin(), vocabulary_.rend(), "<|" + name + "|>");
  if (found == vocabulary_.rend()) throw std::runtime_error("the vocabulary lacks " + name);
  return found.base() - 1 - vocabulary_.begin();
}

void Transcriber::listen(Sound window) {
  window.resize(kWindowSamples);
  const auto result = runner_.listen({window.data(), {window.size()}});
  if (!result) throw std::runtime_error(result.error().message());
}

Transcriber::Prediction Transcriber::predict(const Tokens& tokens, std::int64_t start) {
  const auto result = runner_.decode({tokens.data(), {tokens.size()}}, {&start, {}});
  if (!result) throw std::runtime_error(result.error().message());
  return {result->token(), result->language()};
}

std::string Transcriber::write_down(Token language) {
  const Token end_of_text = control_token("endoftext");
  Tokens unseen = {control_token("startoftranscript"), language, control_token("transcribe"),
                   control_token("notimestamps")};
  std::string bytes;
  for (std::int64_t start = 0, end = unseen.size(); end < kLongestTranscript; start = end++) {
    const Token token = predict(unseen, start).token;
    if (token == end_of_text) break;
    if (token < end_of_text) bytes += vocabulary_[token];  // Control tokens come after text.
    unseen = {token};
  }
  return bytes;
}
