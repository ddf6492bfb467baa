#include "compiler/host/cuda_flags.h"

#include <fmt/format.h>

namespace ingot::compiler {

std::vector<std::string> cuda_libraries(std::string_view source) {
  const auto includes = [source](std::string_view header) {
    return source.find(fmt::format("\n#include <{}>", header)) != std::string_view::npos;
  };
  // A single file holds the text of the first header of each pair, and so includes the second.
  std::vector<std::string> flags;
  if (includes("ingot/cuda/gemm.h") || includes("cublasLt.h")) flags.emplace_back("-lcublasLt");
  if (includes("ingot/cuda/convolution.h") || includes("cudnn.h")) flags.emplace_back("-lcudnn");
  return flags;
}

std::vector<std::string> cuda_link_flags(std::string_view source) {
  std::vector<std::string> flags = cuda_libraries(source);
  if (flags.empty()) return flags;

  // CMake puts these before the code that needs them, where some linkers would drop them.
  flags.insert(flags.begin(), "-Wl,--push-state,--no-as-needed");
  flags.emplace_back("-Wl,--pop-state");
  return flags;
}

}  // namespace ingot::compiler
