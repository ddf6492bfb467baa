// Prints what is said in sound files, with a Whisper that Ingot compiled.
#include <CLI/CLI.hpp>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "transcriber.h"

namespace {

/// Goes on past a file that cannot be read, and then returns false.
bool transcribe_files(const std::vector<std::string>& paths, const Transcriber::Options& options) {
  const auto weights = whisper::Weights::load(WHISPER_WEIGHTS_PATH);
  if (!weights) throw std::runtime_error(weights.error().message());
  Transcriber transcriber(*weights, VOCABULARY_PATH, options);

  bool all_read = true;
  for (const std::string& path : paths) {
    try {
      std::cout << transcriber.transcribe(read_sound(path)) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cerr << "transcribe: " << path << ": " << error.what() << '\n';
      all_read = false;
    }
  }
  return all_read;
}

}  // namespace

int main(int count, char** arguments) {
  std::vector<std::string> paths;
  Transcriber::Options options;
  CLI::App app("Prints what is said in each sound file, on a line of its own.");
  app.add_option("files", paths, "WAV, FLAC, Ogg or MP3; - is standard input")->required();
  app.add_option("--language", options.language, "A code such as en; by default it is detected");
  app.add_option("--threads", options.threads, "The default, 0, means one for each CPU")
      ->check(CLI::Range(0, 1024));
  try {
    app.parse(count, arguments);
    return transcribe_files(paths, options) ? 0 : 1;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "transcribe: " << error.what() << '\n';
    return 1;
  }
}
