// Finds the support code that a piece of text needs, as a preprocessor and a linker would.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/packaging/single_file/lines.h"
#include "codegen/packaging/single_file/support_files.h"

namespace ingot::compiler {

/// The parts of a support file, which include no other.
struct SupportCopy {
  const SupportFile* file;
  std::string text, kernels, closing;
};

/// `text` under a comment that names the file, or nothing if `text` has no code.
std::string titled(const SupportFile& file, std::string_view text);
/// The same within the file's include guard, if it has one.
std::string guarded(const SupportFile& file, std::string_view text);

/// Gives each file once. The lines that it is given must outlive it.
class SupportCollector {
 public:
  /// Collects the guarded headers that the lines include, under whatever condition.
  void add_headers(Lines lines);

  /// The lines without an #include of a support file. A guarded header that is included
  /// unconditionally is collected; any other takes the place of its #include.
  std::string resolve(Lines lines, bool is_conditional = false);

  /// Collects each source that has the name of a header so far, or whose kernels were called in
  /// resolved lines, and in turn what those need.
  void add_sources(bool with_kernels);

  /// What was collected since the last call. A file follows the headers that it includes.
  std::vector<SupportCopy> take();

 private:
  void add(const SupportFile& file);
  std::string include(const SupportFile& file, bool is_conditional);
  bool is_needed(const SupportFile& source) const;

  std::set<const SupportFile*> present_;
  std::set<std::string> called_;
  std::vector<SupportCopy> copies_;
};

}  // namespace ingot::compiler
