#include "compiler/cli/weights_writer.h"

#include <fmt/format.h>

#include <cstring>

#include "codegen/weights_file.h"
#include "compiler/aten/weights.h"
#include "compiler/cli/files.h"
#include "compiler/cli/progress.h"

namespace ingot::compiler {
namespace {

bool is_zero(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes[0] == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

/// All entries but the optional ones at the end that are zero, as an empty cache is.
std::vector<Weight> entries_to_store(const Compilation& compilation) {
  const std::vector<Weight>& all = compilation.plan.program.weights;
  const auto optional = all.begin() + first_optional_entry(compilation.plan);
  auto end = optional;
  encode_weights(*compilation.model, {optional, all.end()},
                 [&](std::size_t index, std::span<const std::byte> bytes) {
                   if (!is_zero(bytes)) end = optional + index + 1;
                 });
  return {all.begin(), end};
}

}  // namespace

void write_weights(const Compilation& compilation, const std::filesystem::path& path) {
  const Plan& plan = compilation.plan;
  const std::vector<Weight> entries = entries_to_store(compilation);
  const std::int64_t omitted_bytes = bytes_from(plan, entries.size());
  const std::string prefix = weights_file_prefix(plan, omitted_bytes);
  OutputFile file(path);
  file.write(prefix);
  ProgressLine progress;
  encode_weights(*compilation.model, entries,
                 [&](std::size_t index, std::span<const std::byte> bytes) {
                   progress.show(fmt::format("writing weight {} of {}", index + 1, entries.size()));
                   file.pad_to(std::ssize(prefix) + plan.weight_offsets[index]);
                   file.write(bytes);
                 });
  file.pad_to(std::ssize(prefix) + plan.weight_bytes - omitted_bytes);
  file.close();
}

}  // namespace ingot::compiler
