#include "compiler/system/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// Gives an error number, as posix_spawn does.
int spawn(std::vector<std::string>& command, int output, pid_t& child) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::string read_to_end(int descriptor) {
  std::string text;
  std::array<char, 4096> piece;
  for (ssize_t count = 0; (count = read(descriptor, piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), count);
  }
  return text;
}

}  // namespace

ProcessResult run_process(std::vector<std::string> command) {
  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  pid_t child = 0;
  const int error = spawn(command, ends[1], child);
  close(ends[1]);
  std::string output = read_to_end(ends[0]);
  close(ends[0]);
  if (error != 0) {
    throw UserError(fmt::format("cannot run {}: {}", command[0], std::strerror(error)));
  }
  int status = -1;
  waitpid(child, &status, 0);
  return {.succeeded = status == 0, .output = std::move(output)};
}

}  // namespace ingot::compiler
