// Precisions by name, and the one that a policy gives a weight.
#pragma once

#include <ingot/narrow_weights.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// As --precision spells it.
std::string_view name_of(Precision precision);
/// Those that a user may ask for.
const std::map<std::string, Precision>& precisions_by_name();

inline bool is_narrow(Precision precision) { return precision > Precision::kFloat32; }
inline bool is_integer(Precision precision) { return precision >= Precision::kInt8; }
/// What the support library calls a narrow precision.
NarrowType narrow_type(Precision precision);

/// How many neighbours in a row of Encoding::kIntegerRows share a scale, at 4 bits. Each byte then
/// holds two integers plus 8, the first in its lower half. At 8 bits a row has one scale.
constexpr std::int64_t kInt4RowGroup = 32;

/// The stored tensors that a weight is computed from, in order and without repeats.
std::vector<const Value*> stored_sources(const Value& weight);

/// The most accurate exception for the weight or anything that it is computed from, if there is
/// one, and otherwise the policy's own precision.
Precision precision_of(const PrecisionPolicy& policy, const Value& weight);

/// The names by which a user knows the layers that `weight` serves where `origin` uses it. A merged
/// layer has several.
std::vector<std::string> layer_names(const Origin& origin, const Value& weight);

}  // namespace ingot::compiler
