// The statements with which a method tells AddressSanitizer what of its arena is in use.
#pragma once

#include <string>
#include <unordered_map>

#include "codegen/steps/buffer_addresses.h"

namespace ingot::compiler {

/// For each step, the lines to put before it. There are none unless the plan guards its arena.
using GuardStatements = std::unordered_map<const Step*, std::string>;

GuardStatements guard_statements(const Plan& plan, std::size_t method,
                                 const BufferAddresses& addresses, const CallSymbols& symbols);

}  // namespace ingot::compiler
