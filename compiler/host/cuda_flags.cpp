#include "compiler/host/cuda_flags.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot::compiler {

std::vector<std::string> cuda_libraries(std::string_view source) {
  const auto includes = [source](std::string_view header) {
    return source.find(fmt::format("\n#include <{}>", header)) != std::string_view::npos;
  };
  // A single file holds the text of our headers, and so includes the library's own.
  const std::pair<const char*, std::vector<std::string_view>> users[] = {
      {"-lcublasLt", {"cublasLt.h", "ingot/cuda/gemm.h", "ingot/cuda/tiled_gemm.h"}},
      {"-lcudnn",
       {"cudnn.h", "ingot/cuda/convolution.h", "ingot/cuda/tiled_convolution.h",
        "ingot/cuda/cudnn_attention.h"}},
      {"-lcufft", {"cufft.h", "ingot/cuda/fourier.h"}},
      {"-lcusolver", {"cusolverDn.h", "ingot/cuda/decompositions.h"}}};
  std::vector<std::string> flags;
  for (const auto& [flag, headers] : users) {
    if (std::ranges::any_of(headers, includes)) flags.emplace_back(flag);
  }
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
