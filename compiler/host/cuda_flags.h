// What generated CUDA code needs from the linker, besides the CUDA runtime.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::compiler {

/// Links cuBLASLt and cuDNN, each only if the generated source includes what calls it.
std::vector<std::string> cuda_libraries(std::string_view source);

/// The same for the host's compiler, at any place in its command.
std::vector<std::string> cuda_link_flags(std::string_view source);

}  // namespace ingot::compiler
