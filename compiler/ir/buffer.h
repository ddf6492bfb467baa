// Flat memory, as the Loops IR sees it.
#pragma once

#include <cstdint>
#include <string>
#include "compiler/ir/dtype.h"
#include "compiler/ir/shape.h"

namespace ingot::compiler {

enum class Storage : std::uint8_t {
  kTemporary,
  kInput,   ///< `slot` is the input port.
  kOutput,  ///< `slot` is the output port.
  kState,   ///< `slot` indexes Program::state.
  kWeight,  ///< `slot` indexes Program::weights.
  kBlock,   ///< A tuned kernel's result, as its epilogue sees it. It takes no memory of ours.
};

struct Buffer {
  std::string name;  ///< From the user's program: arbitrary text, not unique.
  DType dtype = DType::kFloat32;
  Shape shape;  ///< In memory order.
  Storage storage = Storage::kTemporary;
  int slot = -1;

  /// Whether the caller can see it after a call that has failed.
  bool outlives_call() const { return storage == Storage::kState || storage == Storage::kInput; }
  Sym elements() const { return element_count(shape); }
  Sym bytes() const { return elements() * size_of(dtype); }
};

struct Pointer {
  Buffer* buffer = nullptr;
  Sym offset;
  bool is_read = true;
  bool is_written = false;
};

/// How a layer holds its weight. Those from kFloat32 to kInt4 are in order of accuracy.
enum class Precision : std::uint8_t {
  kArchive,  ///< As the archive has it.
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt4,
  kStaticInt8,  ///< Integers that the archive has quantized itself.
};

}  // namespace ingot::compiler
