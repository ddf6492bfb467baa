// Changes that keep an input's outer layers whole, so that it gets past checksums and JSON's
// syntax.
#pragma once

#include <random>
#include <string>

namespace ingot::fuzz {

/// Goes down through zip files, JSON and the JSON inside its strings, and changes one thing at some
/// level. Any other text gets one of libFuzzer's own mutations.
std::string mutate(const std::string& input, std::minstd_rand& random);

}  // namespace ingot::fuzz
