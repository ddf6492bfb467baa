// Recovers the elements that an entry of a weights file stands for.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "compiler/weights/table.h"

namespace ingot::compiler {

/// Whether the entry, with its scales if it is of integer rows, holds the elements of its view.
bool is_decodable(const TableEntry& entry);

/// The type of what `decode` gives.
DType decoded_type(const TableEntry& entry);

/// The elements of the entry's view, in row-major order. Throws UserError if the sizes of the
/// entry do not fit each other.
std::vector<std::byte> decode(const TableEntry& entry, std::span<const std::byte> data,
                              std::span<const std::byte> scales);

}  // namespace ingot::compiler
