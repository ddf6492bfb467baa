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

#if INGOT_HAS_OS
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

#endif

#if INGOT_HAS_HEAP
template <typename... Inputs>
auto call(const tour::Weights& weights, Inputs... inputs) {
  static tour::Runner runner(weights, {/*threads=*/3});
  return runner.forward(inputs...);
}
#else
ingot::MemoryBlock block_of(ingot::Index bytes) {
  auto* first = static_cast<char*>(std::malloc(bytes + 64));
  require(first != nullptr, "out of memory");
  return {first + 64 - reinterpret_cast<std::uintptr_t>(first) % 64, bytes};
}

template <typename... Inputs>
auto call(const tour::Weights& weights, Inputs... inputs) {
  const auto refused = tour::Runner(weights).forward(inputs...);
  require(std::strstr(refused.error().message(), "needs a heap") != nullptr, "a Runner has run");
  const ingot::MemorySizes sizes = *tour::forward_memory(inputs...);
  const ingot::Memory memory = {
      {}, block_of(sizes.workspace_bytes()), block_of(sizes.output_bytes)};
  return tour::forward(weights, memory, nullptr, inputs...);
}
#endif

/// A size that overflows an Index, of either width, is refused with its cause.
void refuse_huge_input() {
  const ingot::Index rows = ingot::kMaxIndex / 64;
  const auto sizes = tour::forward_memory({nullptr, {1, 3, 45, 45}}, {nullptr, {rows, 40}},
                                          {nullptr, {9011}}, {nullptr, {301}});
  require(std::strstr(sizes.error().message(), "overflows") != nullptr, "a huge input is taken");
  const auto wrong = tour::forward_memory({nullptr, {1, 3, 45, -46}}, {nullptr, {67, 40}},
                                          {nullptr, {9011}}, {nullptr, {301}});
  require(std::strstr(wrong.error().message(), "dimension 3 is -46, but must be 45") != nullptr,
          wrong.error().message());
}

}  // namespace

int main() {
  require(ingot::default_thread_count() >= 1, "there is no CPU");
  refuse_huge_input();
#if INGOT_HAS_OS
  require_refusal("missing.weights", "cannot open missing.weights: ");
  require_refusal(".", ". is not a regular file");
  require_refusal("image", "image is not an Ingot weights file");
  replace_mapped_file();
#else
  require_refusal("live.weights", "this build has no files");
#endif

#ifdef EMBEDDED_WEIGHTS
  const auto weights = tour::Weights::embedded();
#else
  const auto weights = tour::Weights::load("größe 模型.weights");
#endif
  require(static_cast<bool>(weights), weights.error().message());

  const auto image = read_file<float>("image");
  const auto sequence = read_file<float>("sequence");
  const auto values = read_file<float>("values");
  const auto bytes = read_file<std::int8_t>("small");
  const auto out = call(*weights, ingot::View<const float, 4>{image.data(), {1, 3, 45, 45}},
                        ingot::View<const float, 2>{sequence.data(), {sequence.size() / 40, 40}},
                        ingot::View<const float, 1>{values.data(), {values.size()}},
                        ingot::View<const std::int8_t, 1>{bytes.data(), {bytes.size()}});
  require(static_cast<bool>(out), out.error().message());

  std::FILE* file = std::fopen("outputs", "wb");
  require(file != nullptr, "cannot write the outputs");
  write_views(file, out->floats);
  write_views(file, out->doubles);
  write_views(file, out->halves);
  write_views(file, out->integers);
  write_views(file, out->bytes);
  write_views(file, out->flags);
  write_views(file, out->stored);
  write_views(file, out->fp16);
  write_views(file, out->bf16);
  write_views(file, out->int8);
  write_views(file, out->int4);
  std::fclose(file);
  std::puts(ingot::isa_name(ingot::best_isa()));
}
