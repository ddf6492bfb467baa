// Element types.
#pragma once

#include <cstdint>
#include <string_view>

namespace ingot::compiler {

enum class DType : std::uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

/// As PyTorch spells it, without "torch.": "float32".
std::string_view name_of(DType dtype);
std::int64_t size_of(DType dtype);

bool is_integer(DType dtype);   ///< Excludes bool.
bool is_unsigned(DType dtype);  ///< Excludes bool.
bool is_floating(DType dtype);  ///< Excludes complex.
bool is_complex(DType dtype);

/// The type that arithmetic is done in: float32 for the 16-bit floats, otherwise `dtype`.
DType compute_type(DType dtype);
/// The type of a complex number's parts; any other type is returned as it is.
DType real_type(DType dtype);
/// torch.promote_types.
DType promote(DType a, DType b);

inline bool is_byte(DType dtype) { return is_integer(dtype) && size_of(dtype) == 1; }

}  // namespace ingot::compiler
