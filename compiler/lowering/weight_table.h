// The entries of the weights file, made as lowering asks for them.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/lowering/tensor.h"

namespace ingot::compiler {

/// How a tuned kernel wants an operand: its elements in row-major order, read as matrices.
struct Packing {
  Encoding encoding = Encoding::kPanels;
  Sym matrices = 1, rows, columns;
  Precision precision = Precision::kArchive;  ///< Which keeps the type of the tensor.
  std::vector<const Value*> parameters;

  /// Of the encoded buffer.
  Shape shape() const;
  DType dtype(DType of_tensor) const;
};

class WeightTable {
 public:
  explicit WeightTable(Program& program) : program_(program) {}

  /// The row-major entry of a stored tensor or of a value of the weights graph.
  Buffer* entry_of(const Value& value);

  /// An entry that holds `tensor` in row-major order, packed if `packing` is given. Null unless the
  /// tensor is a fixed view of a weight that repeats no element.
  Buffer* rearranged(const Tensor& tensor, const std::optional<Packing>& packing);
  /// The value that such a tensor is a view of; null for any other tensor.
  const Value* source_of(const Tensor& tensor) const;

 private:
  std::optional<Weight> view_of(const Tensor& tensor) const;
  Buffer* tied_entry(Weight weight) const;
  Buffer* find_or_add(Weight weight, Buffer buffer);

  Program& program_;
  std::unordered_map<const Value*, std::vector<int>> slots_;
};

}  // namespace ingot::compiler
