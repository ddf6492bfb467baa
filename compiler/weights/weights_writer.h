// Writes a weights file, one entry at a time.
#pragma once

#include <cstdint>
#include <filesystem>

#include "compiler/weights/migration.h"

namespace ingot::compiler {

struct WeightsToWrite {
  const Model& model;
  const Plan& plan;
  const ReadyEntries& ready_entries;
};

/// Returns the file's checksum.
std::uint64_t write_weights(const WeightsToWrite& weights, const std::filesystem::path& path);

}  // namespace ingot::compiler
