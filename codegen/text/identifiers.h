// The user's names as C++ identifiers and comments.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/target.h"

namespace ingot::compiler {

/// `text` itself if it is safe as an identifier; otherwise something similar that is.
std::string identifier_for(std::string_view text);

/// The same for a name at global scope, where the C library's functions are in the way too.
std::string global_identifier_for(std::string_view text, const Target& target = {});

/// "past_key_values" as "PastKeyValues".
std::string type_name_for(std::string_view text);

/// Printable ASCII that cannot end a `//` comment or continue it on the next line.
std::string comment_text(std::string_view text);

/// Hands out distinct identifiers.
class NameScope {
 public:
  NameScope() = default;
  NameScope(std::initializer_list<std::string> reserved) : taken_(reserved) {}

  void reserve(const std::string& identifier) { taken_.insert(identifier); }
  /// The identifier for `text`, with a number after it if that is taken.
  std::string claim(std::string_view text);
  /// Texts that are identifiers already go first, so that a mangled one never displaces them.
  std::vector<std::string> claim_all(const std::vector<std::string>& texts);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> repeats_;
};

}  // namespace ingot::compiler
