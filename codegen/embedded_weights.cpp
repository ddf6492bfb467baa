#include "codegen/embedded_weights.h"

#include <fmt/format.h>

#include "codegen/templates.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {

std::string declare_embedded_weights(const Plan& plan) {
  return fmt::format(
      "/// The same for the weights that were built into the program.\n"
      "static ingot::Result<Weights> embedded({});\n",
      plan.program.target == Target::kCuda ? "int device = 0" : "");
}

std::string print_embedded_weights(const Plan& plan, const Interface& interface) {
  // Code reaches its data by offsets of 32 bits, and the rest of the program needs room as well.
  constexpr std::int64_t kMaxBytes = 2'000'000'000;
  if (plan.weight_bytes > kMaxBytes) {
    throw UserError(
        fmt::format("--embed-weights: the weights have {} bytes, but a program can hold only {}",
                    plan.weight_bytes, kMaxBytes));
  }
  const bool has_device = plan.program.target == Target::kCuda;
  return fill_template("embedded_weights.cpp", {{"file_stem", interface.file_stem},
                                                {"namespace", interface.name_space},
                                                {"parameter", has_device ? "int device" : ""},
                                                {"argument", has_device ? ", device" : ""}});
}

}  // namespace ingot::compiler
