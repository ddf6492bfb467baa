#include "codegen/text/parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

constexpr std::size_t kMaxStatements = 32;

/// `form` has a place for the statements of one part.
std::string divided(std::vector<std::string> statements, std::string_view form) {
  while (statements.size() > kMaxStatements) {
    std::vector<std::string> parts;
    for (std::span<const std::string> rest = statements; !rest.empty();) {
      const auto part = rest.first(std::min(rest.size(), kMaxStatements));
      parts.push_back(
          fmt::format(fmt::runtime(form), indented(fmt::to_string(fmt::join(part, "")))));
      rest = rest.subspan(part.size());
    }
    statements = std::move(parts);
  }
  return fmt::to_string(fmt::join(statements, ""));
}

}  // namespace

std::string in_parts(const std::vector<std::string>& statements) {
  return divided(statements, "ingot::out_of_line([&] {{\n{}}});\n");
}

std::string in_parts_that_refuse(const std::vector<std::string>& statements) {
  return divided(
      statements,
      "if (Error refusal = ingot::out_of_line([&]() -> Error {{\n{}  return {{}};\n}})) {{\n"
      "  return refusal;\n}}\n");
}

}  // namespace ingot::compiler
