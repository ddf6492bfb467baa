#include "compiler/cli/weights_writer.h"

#include "codegen/weights_file.h"
#include "compiler/aten/weights.h"
#include "compiler/cli/files.h"

namespace ingot::compiler {

void write_weights(const Compilation& compilation, const std::filesystem::path& path) {
  const Plan& plan = compilation.plan;
  const std::string prefix = weights_file_prefix(plan);
  OutputFile file(path);
  file.write(prefix);
  encode_weights(*compilation.model, plan.program.weights,
                 [&](std::size_t index, std::span<const std::byte> bytes) {
                   file.pad_to(std::ssize(prefix) + plan.weight_offsets[index]);
                   file.write(bytes);
                 });
  file.pad_to(std::ssize(prefix) + plan.weight_bytes);
  file.close();
}

}  // namespace ingot::compiler
