// What a model is compiled for. Each folder of compiler/targets makes one such value.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot::compiler {

struct KernelChoices;
struct Model;
struct Program;

template <typename IR>
struct Pass {
  std::string_view name;
  void (*run)(IR&);
};

/// The defaults describe a CPU with no kernels, on which everything is a loop.
struct Target {
  /// Which printers and templates make its source, and which compiler builds that.
  enum class Language : std::uint8_t { kCpp, kCuda };
  Language language = Language::kCpp;

  /// How it takes each kind of layer.
  const KernelChoices* kernels = nullptr;
  /// Whether its kernels take float16 and bfloat16 as they are, and not as encodings of float32.
  bool has_half_kernels = false;

  /// Its own passes: those that match patterns in a simplified graph, those on either side of the
  /// fusion of steps, and the last before memory is planned.
  std::span<const Pass<Model>> graph_passes;
  std::span<const Pass<Program>> passes_before_fusion, passes_after_fusion, last_passes;

  /// Of every buffer, in bytes.
  std::int64_t alignment = 64;
  /// Whether steps are queued on a device with memory of its own. It goes on with the next step
  /// after a fault, and any of its kernels may fail to start.
  bool is_device = false;

  /// Whether a loop that runs in order leaves nearly all of the machine idle.
  bool needs_parallel_loops = false;
  /// Whether a reduction takes as long in float64 as in float32.
  bool has_cheap_float64_sums = false;
  /// Whether a transposition that would crowd the cache is better left out of an epilogue.
  bool transposes_in_tiles = false;

  /// Whether it gives up speed for memory, as on a microcontroller.
  bool saves_memory = false;

  bool is_cuda() const { return language == Language::kCuda; }
};

}  // namespace ingot::compiler
