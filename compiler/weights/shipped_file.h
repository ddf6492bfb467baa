// Reads a weights file of any released format.
#pragma once

#include <ingot/weights_format.h>

#include <filesystem>
#include <span>
#include <string_view>

#include "compiler/frontend/bytes.h"
#include "compiler/weights/table.h"

namespace ingot::compiler {

/// False too for what is not a regular file.
bool is_weights_file(const std::filesystem::path& path);

class ShippedFile {
 public:
  /// Reads no further than the table. Throws UserError if the file does not reach that far.
  explicit ShippedFile(Bytes contents);

  /// In format 1, it has no graph hash.
  const WeightsHeader& header() const { return header_; }
  std::string_view table() const { return table_; }

  /// Throws UserError if the file shows any damage.
  void verify() const;
  /// Empty for an entry of zeros that the file leaves out. The file must have been verified.
  std::span<const std::byte> data_of(const TableEntry& entry) const;

 private:
  Bytes contents_;
  WeightsHeader header_ = {};
  std::string_view table_;
};

}  // namespace ingot::compiler
