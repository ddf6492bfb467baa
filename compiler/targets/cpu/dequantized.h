// Sees the bytes behind a tensor that dequantizes them, for the kernels that read those.
#pragma once

#include <optional>

#include "compiler/lowering/builder.h"

namespace ingot::compiler {

/// (levels - zero_points) * scales + offsets. All have one shape, and all but the bytes may be
/// absent.
struct Dequantized {
  Tensor levels, zero_points, scales, offsets;
};

std::optional<Dequantized> read_dequantized(const Tensor& tensor);

/// Whether the elements along `dim` are all one.
bool is_constant_along(const Tensor& tensor, int dim);

struct StoredLevels {
  Pointer codes;
  Precision precision;
  WeightFactors factors;
};

/// The entries for a weight that dequantizes stored bytes in a way that the kernels can. Its
/// elements in row-major order are [matrices, rows, columns].
std::optional<StoredLevels> stored_levels(Builder& build, const Tensor& weight, Sym matrices,
                                          Sym rows, Sym columns);

}  // namespace ingot::compiler
