#include "codegen/interface/embedded_weights.h"

#include <fmt/format.h>
#include <cctype>

#include "codegen/text/scalar_printer.h"
#include "codegen/text/templates.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {

namespace {

std::string assembler_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("/._-").find(byte) != std::string_view::npos;
    quoted += is_plain ? std::string(1, byte) : fmt::format("\\{:03o}", byte);
  }
  return quoted + '"';
}

}  // namespace

std::string declare_embedded_weights(const Plan& plan) {
  return fmt::format(
      "/// The same for the weights that were built into the program.\n"
      "static ingot::Result<Weights> embedded({});\n",
      plan.program.target.is_cuda() ? "int device = 0" : "");
}

void require_embeddable(const Plan& plan) {
  // Code reaches its data by offsets of 32 bits, and the rest of the program needs room as well.
  constexpr std::int64_t kMaxBytes = 2'000'000'000;
  if (plan.weight_bytes > kMaxBytes) {
    throw UserError(
        fmt::format("--embed-weights: the weights have {} bytes, but a program can hold only {}",
                    plan.weight_bytes, kMaxBytes));
  }
}

std::string print_embedded_weights(const Plan& plan, const Interface& interface,
                                   const EmbeddedWeights& file) {
  // Clang takes a hundred bytes of memory for each that it embeds.
  constexpr std::int64_t kMaxBytesForClang = 8 << 20;
  const bool has_device = plan.program.target.is_cuda();
  return fill_template(
      "embedded_weights.cpp",
      {{"file_stem", interface.file_stem},
       {"namespace", interface.name_space},
       {"unless_clang", plan.weight_bytes > kMaxBytesForClang ? " && !defined(__clang__)" : ""},
       {"checksum", fmt::format("{:#018x}", file.checksum)},
       {"path", cpp_string(assembler_string(file.path))},
       {"parameter", has_device ? "int device" : ""},
       {"argument", has_device ? ", device" : ""}});
}

}  // namespace ingot::compiler
