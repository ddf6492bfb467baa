// The arithmetic behind the stand-ins for cuBLASLt and cuDNN, in float64 whatever is stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace emulator {

/// A kTensorFloat is stored as a float, of which only 10 bits of mantissa are read.
enum class Type { kHalf, kBFloat16, kFloat, kTensorFloat, kDouble, kInt8, kInt32 };

std::size_t size_of(Type type);

double load(Type type, const void* data, std::int64_t index);
void store(Type type, void* data, std::int64_t index, double value);

/// Of row-major matrices, `rows` by `depth` and `depth` by `columns`.
std::vector<double> multiply(const std::vector<double>& left, const std::vector<double>& right,
                             std::int64_t rows, std::int64_t depth, std::int64_t columns);

}  // namespace emulator
