#include "compiler/ir/dtype.h"

#include <algorithm>
#include <array>

namespace ingot::compiler {
namespace {

struct Description {
  std::string_view name;
  std::int64_t bytes;
};

// In the order of DType.
constexpr std::array<Description, 15> kDescriptions = {{{"bool", 1},
                                                        {"uint8", 1},
                                                        {"int8", 1},
                                                        {"int16", 2},
                                                        {"int32", 4},
                                                        {"int64", 8},
                                                        {"uint16", 2},
                                                        {"uint32", 4},
                                                        {"uint64", 8},
                                                        {"float16", 2},
                                                        {"bfloat16", 2},
                                                        {"float32", 4},
                                                        {"float64", 8},
                                                        {"complex64", 8},
                                                        {"complex128", 16}}};

}  // namespace

std::string_view name_of(DType dtype) { return kDescriptions[static_cast<int>(dtype)].name; }
std::int64_t size_of(DType dtype) { return kDescriptions[static_cast<int>(dtype)].bytes; }

bool is_integer(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }
bool is_floating(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }

bool is_unsigned(DType dtype) {
  return dtype == DType::kUInt8 || (dtype >= DType::kUInt16 && dtype <= DType::kUInt64);
}

DType compute_type(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

DType real_type(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

DType promote(DType a, DType b) {
  const auto [lower, higher] = std::minmax(a, b);
  if (lower == DType::kUInt8 && higher == DType::kInt8) return DType::kInt16;
  if (lower == DType::kFloat16 && higher == DType::kBFloat16) return DType::kFloat32;
  if (lower == DType::kFloat64 && higher == DType::kComplex64) return DType::kComplex128;
  return higher;
}

}  // namespace ingot::compiler
