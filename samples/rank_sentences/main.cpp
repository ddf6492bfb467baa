// Ranks the lines of standard input by how close they are in meaning to a query, with a MiniLM that
// Ingot compiled.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "minilm.h"
#include "word_piece.h"

namespace {

constexpr std::size_t kLargestBatch = 32;
constexpr std::size_t kLongestSentence = 256;  // As export.py asks.

using Embedding = std::vector<float>;

/// One call, with the sentences padded to the longest of them.
std::vector<Embedding> embed(minilm::Runner& runner, const std::vector<Tokens>& batch) {
  std::size_t length = 0;
  for (const Tokens& tokens : batch) length = std::max(length, tokens.size());
  Tokens ids(batch.size() * length), mask(ids.size());
  for (std::size_t row = 0; row < batch.size(); ++row) {
    std::copy(batch[row].begin(), batch[row].end(), &ids[row * length]);
    std::fill_n(&mask[row * length], batch[row].size(), 1);
  }

  const auto result =
      runner.forward({ids.data(), {batch.size(), length}}, {mask.data(), {batch.size(), length}});
  if (!result) throw std::runtime_error(result.error().message());

  // The next call reuses the result's memory.
  std::vector<Embedding> embeddings;
  for (const float* row = result->begin(); row != result->end(); row += result->shape[1]) {
    embeddings.emplace_back(row, row + result->shape[1]);
  }
  return embeddings;
}

void rank(const std::string& query, const std::vector<std::string>& sentences) {
  const WordPiece tokenizer(VOCABULARY_PATH);
  const auto weights = minilm::Weights::load(MINILM_WEIGHTS_PATH);
  if (!weights) throw std::runtime_error(weights.error().message());
  minilm::Runner runner(*weights);

  const Embedding target = embed(runner, {tokenizer.encode(query, kLongestSentence)}).front();
  std::vector<std::pair<double, std::string>> ranking;
  while (ranking.size() < sentences.size()) {
    std::vector<Tokens> batch;
    for (auto i = ranking.size(); i < sentences.size() && batch.size() < kLargestBatch; ++i) {
      batch.push_back(tokenizer.encode(sentences[i], kLongestSentence));
    }
    for (const Embedding& embedding : embed(runner, batch)) {
      const double cosine =
          std::inner_product(target.begin(), target.end(), embedding.begin(), 0.0);
      ranking.emplace_back(cosine, sentences[ranking.size()]);
    }
  }
  std::sort(ranking.rbegin(), ranking.rend());
  for (const auto& [cosine, sentence] : ranking)
    std::printf("%9.6f %s\n", cosine, sentence.c_str());
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::fputs("usage: rank_sentences QUERY <SENTENCES\n", stderr);
    return 2;
  }
  std::vector<std::string> sentences;
  for (std::string line; std::getline(std::cin, line);) sentences.push_back(line);
  try {
    rank(arguments[1], sentences);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank_sentences: %s\n", error.what());
    return 1;
  }
}
