// Answers each line of standard input with a SmolLM2 that Ingot compiled.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <stdexcept>
#include <string>

#include "conversation.h"

namespace {

struct Options {
  Conversation::Options conversation;
  int longest_reply = 512;
  bool show_tokens = false;
};

/// Prints each character as soon as it is whole, and ends the line however the reply ends.
void print_reply(Conversation& conversation, const Tokenizer& tokenizer, int longest) {
  CharacterStream characters;
  try {
    for (int count = 0; count < longest; ++count) {
      const std::optional<Token> token = conversation.next();
      if (!token) break;
      std::cout << characters.add(tokenizer.bytes(*token)) << std::flush;
    }
  } catch (...) {
    std::cout << characters.finish() << '\n';
    throw;
  }
  std::cout << characters.finish() << '\n';
}

bool read_message(std::string& line) {
  if (isatty(STDIN_FILENO)) std::cerr << "> ";
  if (!std::getline(std::cin, line)) return false;
  if (!line.empty() && line.back() == '\r') line.pop_back();
  return true;
}

/// False if the cache had no room for some message or reply.
bool chat(const Options& options) {
  const Tokenizer tokenizer(VOCABULARY_PATH);
  const auto weights = smollm2::Weights::load(SMOLLM2_WEIGHTS_PATH);
  if (!weights) throw std::runtime_error(weights.error().message());
  Conversation conversation(*weights, tokenizer, options.conversation);

  bool all_answered = true;
  for (std::string line; read_message(line);) {
    if (line.empty()) continue;
    if (line == "/reset") {
      conversation.reset();
      continue;
    }
    try {
      conversation.say(line);
      print_reply(conversation, tokenizer, options.longest_reply);
    } catch (const CacheFull& error) {
      std::cerr << "chat: " << error.what() << "; /reset starts a new conversation\n";
      all_answered = false;
    }
    if (options.show_tokens) {
      for (const Token token : conversation.history()) std::cerr << token << ' ';
      std::cerr << '\n';
    }
  }
  return all_answered;
}

}  // namespace

int main(int count, char** arguments) {
  Options options;
  CLI::App app("Answers each line of standard input. The line /reset starts a new conversation.");
  app.option_defaults()->always_capture_default();
  app.add_option("--system", options.conversation.system, "The system prompt");
  app.add_option("--temperature", options.conversation.temperature, "0 takes the likeliest token")
      ->check(CLI::Range(0.0, 10.0));
  app.add_option("--threads", options.conversation.threads, "0 means one for each CPU")
      ->check(CLI::Range(0, 1024));
  app.add_option("--longest-reply", options.longest_reply, "In tokens")->check(CLI::Range(0, 4096));
  app.add_flag("--show-tokens", options.show_tokens,
               "After each reply, print the conversation's tokens on standard error");
  try {
    app.parse(count, arguments);
    return chat(options) ? 0 : 1;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "chat: " << error.what() << '\n';
    return 1;
  }
}
