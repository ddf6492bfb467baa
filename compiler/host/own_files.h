// Keeps commands from replacing what Ingot did not write. Each function throws a UserError unless
// the file is missing, empty or of the kind that it names.
#pragma once

#include <filesystem>

namespace ingot::compiler {

void require_own_weights(const std::filesystem::path& path);
void require_own_source(const std::filesystem::path& path);
/// A response file cannot hold a comment, so it counts as ours if it lies beside our `header`.
void require_own_flags(const std::filesystem::path& path, const std::filesystem::path& header);

}  // namespace ingot::compiler
