// Tells apart models whose weights files have the same table.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/ir/model.h"

namespace ingot::compiler {

/// 64-bit FNV-1a.
std::uint64_t hash_of(std::string_view text);

/// Of what ends up in code: the methods' operators, sizes and literals, once their weights are
/// extracted. How a weight is computed does not count, as the file holds the result. Nor do the
/// names of values, Python's lines or the sample inputs. Never zero.
std::uint64_t graph_hash(const Model& model);

}  // namespace ingot::compiler
