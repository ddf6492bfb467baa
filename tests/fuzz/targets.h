// What the fuzzer feeds: one function for each format that Ingot reads.
#pragma once

#include <string_view>

namespace ingot::fuzz {

/// Returns, or throws UserError. Anything else is a finding.
using Target = void (*)(std::string_view input);

/// Null if none has that name.
Target find_target(std::string_view name);

}  // namespace ingot::fuzz
