// Keeps the build cache below its size limit, by removing what has gone unused the longest.
#pragma once

#include <filesystem>

namespace ingot::compiler {

/// `entry` is one of the cache's folders.
void mark_as_used(const std::filesystem::path& entry);

/// Touches only the folders that Ingot has made, and spares those that were used in the last
/// minute. Throws UserError if INGOT_CACHE_MAX_MB is not a number.
void trim_cache(const std::filesystem::path& cache);

}  // namespace ingot::compiler
