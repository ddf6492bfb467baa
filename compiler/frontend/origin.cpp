#include "compiler/frontend/origin.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

namespace ingot::compiler {
namespace {

/// The stack is "key,path,class;key,path,class", and a key or path may have commas in brackets.
std::string innermost_module(std::string_view stack) {
  std::vector<std::string> fields(1);
  int depth = 0;
  for (const char c : stack.substr(stack.rfind(';') + 1)) {
    depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    if (c == ',' && depth == 0) {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
  }
  if (fields.size() != 3 || fields[1].starts_with("_empty_nn_module_stack")) return {};
  // Dynamo wraps the user's module in one of its own.
  constexpr std::string_view kWrapper = "_export_root";
  if (!fields[1].starts_with(kWrapper)) return fields[1];
  return fields[1].substr(std::min(fields[1].size(), kWrapper.size() + 1));
}

bool belongs_to_torch(const std::string& path) {
  // Generated code has names like <eval_with_key>.3.
  if (path.starts_with("torch/") || path.starts_with("<eval_with_key>")) return true;
  // A source checkout has no site-packages, and a user's own folder may be called torch.
  return std::ranges::any_of(
      std::initializer_list<const char*>{"-packages/torch/", "/torch/nn/", "/torch/fx/",
                                         "/torch/_"},
      [&](const char* part) { return path.find(part) != std::string::npos; });
}

}  // namespace

Origin origin_of(std::string_view stack_trace, std::string_view module_stack) {
  constexpr std::string_view kBefore = "File \"", kAfter = "\", line ";
  Origin origin{.module = innermost_module(module_stack)};
  for (std::size_t end = 0;;) {
    const std::size_t start = stack_trace.find(kBefore, end);
    end = stack_trace.find(kAfter, start);
    if (end == std::string_view::npos) return origin;
    std::string path(stack_trace.substr(start + kBefore.size(), end - start - kBefore.size()));
    std::ranges::replace(path, '\\', '/');
    if (belongs_to_torch(path)) continue;
    origin.file = path.substr(path.rfind('/') + 1);
    const std::string_view rest = stack_trace.substr(end + kAfter.size());
    std::from_chars(rest.data(), rest.data() + rest.size(), origin.line);
  }
}

}  // namespace ingot::compiler
