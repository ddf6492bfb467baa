// Encodes the entries of the weights file that are narrower than float32.
#pragma once

#include <ATen/core/Tensor.h>
#include <ingot/thread_pool.h>

#include <optional>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// Fills an entry of Encoding::kQuantizedPanels. `zero_points` has the columns of all the matrices.
void encode_levels(const at::Tensor& given, const at::Tensor& zero_points, std::byte* encoded);

/// The same at 4 bits, for one that has no zero points. Throws UserError if a level needs more.
void encode_small_levels(const at::Tensor& matrices, const std::string& name, std::byte* encoded);

class NarrowEncoder {
 public:
  /// Fills `encoded`, which has the bytes of the entry. `matrices` is [matrices, rows, columns], of
  /// any floating-point type, and is converted a piece at a time.
  void encode(const Weight& weight, const at::Tensor& matrices, std::byte* encoded,
              const float* feedback);

 private:
  void encode_panels(Precision precision, const at::Tensor& matrix, std::byte* encoded,
                     const float* feedback);

  /// Started by the first entry that needs it.
  std::optional<ThreadPool> threads_;
};

}  // namespace ingot::compiler
