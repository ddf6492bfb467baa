// Calls the model of tour.py on the files of the current folder, and prints the instruction set.
#ifdef _WIN32
#include <windows.h>
#endif

#include <ingot/cpu/isa.h>
#include <ingot/thread_pool.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "tour.h"

namespace {

void require(bool holds, const char* failure) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", failure);
  std::exit(1);
}

template <typename T>
std::vector<T> read_file(const char* path) {
  std::FILE* file = std::fopen(path, "rb");
  require(file != nullptr, path);
  std::vector<T> elements;
  for (T element; std::fread(&element, sizeof(T), 1, file) == 1;) elements.push_back(element);
  std::fclose(file);
  return elements;
}

template <typename Views>
void write_views(std::FILE* file, const Views& views) {
  for (const auto& view : views) std::fwrite(view.data, sizeof(*view.data), view.size(), file);
}

void require_refusal(const char* path, const char* cause) {
  const auto weights = tour::Weights::load(path);
  require(!weights && std::strstr(weights.error().message(), cause) != nullptr, cause);
}

/// With one whose first byte differs. The order of renames is the one that Windows allows for a
/// file in use.
void replace_mapped_file() {
  const auto before = tour::Weights::map("live.weights");
  require(std::rename("live.weights", "old.weights") == 0, "cannot rename a mapped file");
  require(std::rename("next.weights", "live.weights") == 0, "cannot take its name");
  require_refusal("live.weights", "do not match its checksum");
  const auto old = tour::Weights::load("old.weights");
  require(before && old && *before->data() == *old->data(), "the two files are mixed up");
}

}  // namespace

int main() {
  require(ingot::default_thread_count() >= 1, "there is no CPU");
  require_refusal("missing.weights", "cannot open missing.weights: ");
  require_refusal(".", ". is not a regular file");
  require_refusal("image", "image is not an Ingot weights file");
  replace_mapped_file();

#ifdef EMBEDDED_WEIGHTS
  const auto weights = tour::Weights::embedded();
#else
  const auto weights = tour::Weights::load("größe 模型.weights");
#endif
  require(static_cast<bool>(weights), weights.error().message());
  ingot::RunnerOptions options;
  options.threads = 3;
  tour::Runner runner(*weights, options);

  const auto image = read_file<float>("image");
  const auto sequence = read_file<float>("sequence");
  const auto values = read_file<float>("values");
  const auto bytes = read_file<std::int8_t>("small");
  const auto out =
      runner.forward({image.data(), {1, 3, 45, 45}}, {sequence.data(), {sequence.size() / 40, 40}},
                     {values.data(), {values.size()}}, {bytes.data(), {bytes.size()}});
  require(static_cast<bool>(out), out.error().message());

  std::FILE* file = std::fopen("outputs", "wb");
  require(file != nullptr, "cannot write the outputs");
  write_views(file, out->floats);
  write_views(file, out->doubles);
  write_views(file, out->halves);
  write_views(file, out->integers);
  write_views(file, out->bytes);
  write_views(file, out->flags);
  write_views(file, out->fp16);
  write_views(file, out->bf16);
  write_views(file, out->int8);
  write_views(file, out->int4);
  std::fclose(file);
  std::puts(ingot::isa_name(ingot::best_isa()));
}
