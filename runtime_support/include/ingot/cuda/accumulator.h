// The type in which products of an element type are summed.
#ifndef INGOT_CUDA_ACCUMULATOR_H
#define INGOT_CUDA_ACCUMULATOR_H

#include <ingot/version.h>

#include <type_traits>

namespace ingot::INGOT_ABI::cuda {

template <typename T>
using Accumulator =
    std::conditional_t<std::is_same_v<T, double> || std::is_integral_v<T>, double, float>;

}  // namespace ingot::INGOT_ABI::cuda

#endif
