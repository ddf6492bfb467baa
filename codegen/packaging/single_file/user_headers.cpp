#include "codegen/packaging/single_file/user_headers.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "codegen/packaging/single_file/lines.h"
#include "codegen/packaging/single_file/support_files.h"
#include "codegen/text/identifiers.h"

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

/// Nothing for a name in angle brackets, or for one of Ingot's.
std::string_view quoted_name(std::string_view line) {
  const std::string_view name = included_name(line);
  if (name.empty() || name.data()[-1] != '"') return {};
  return name.starts_with("ingot/") && find_support_file(name) != nullptr ? "" : name;
}

bool is_pragma_once(std::string_view line) {
  return directive_of(line) == "pragma" && code_of(line).ends_with(" once");
}

bool has_include_guard(Lines lines) {
  std::vector<std::string_view> directives;
  std::ranges::copy_if(lines, std::back_inserter(directives),
                       [](std::string_view line) { return !directive_of(line).empty(); });
  if (directives.size() < 3 || directive_of(directives[0]) != "ifndef" ||
      directive_of(directives[1]) != "define") {
    return false;
  }
  int depth = 0;
  const auto closes = [&](std::string_view line) { return (depth += nesting_change(line)) == 0; };
  return std::ranges::find_if(directives, closes) == directives.end() - 1;
}

class Paster {
 public:
  explicit Paster(const UserHeaders& headers) : headers_(headers) {}

  std::string copy_of(const fs::path& name, bool is_conditional) {
    const fs::path path = fs::canonical(name);
    if (open_.contains(path) || finished_.contains(path)) return "";
    std::string contents = headers_.read(path);
    if (contents.starts_with("\xEF\xBB\xBF")) contents.erase(0, 3);
    std::vector<std::string_view> lines = split_lines(contents);
    const bool is_once = std::erase_if(lines, is_pragma_once) > 0;
    const bool has_guard = has_include_guard(lines);

    open_.insert(path);
    std::string text = resolve(lines, name.parent_path(), is_conditional ? 1 : has_guard ? -1 : 0);
    open_.erase(path);
    if (!is_conditional && (is_once || has_guard)) finished_.insert(path);
    if (is_once) {
      const std::size_t number = numbers_.try_emplace(path, numbers_.size() + 1).first->second;
      text =
          fmt::format("#ifndef INGOT_ONCE_{0}\n#define INGOT_ONCE_{0}\n{1}#endif\n", number, text);
    }
    return title(comment_text(name.filename().string())) + text + '\n';
  }

  const std::string& includes() const { return includes_; }

 private:
  /// Looks in `folder`, then beside each kernel header, as the build of an ordinary model does.
  fs::path find(std::string_view name, const fs::path& folder) const {
    if (fs::is_regular_file(folder / name)) return folder / name;
    for (fs::path header : headers_.paths) {
      if (fs::is_regular_file(header.replace_filename(name))) return header;
    }
    return {};
  }

  /// Lines are conditional where `depth` is positive.
  std::string resolve(Lines lines, const fs::path& folder, int depth) {
    std::string text;
    for (const std::string_view line : lines) {
      depth += nesting_change(line);
      if (const fs::path included = find(quoted_name(line), folder); !included.empty()) {
        text += copy_of(included, depth > 0);
        continue;
      }
      text.append(line) += '\n';
      if (!included_name(line).empty()) includes_.append(line) += '\n';
    }
    return text;
  }

  const UserHeaders& headers_;
  /// Those that are being copied, and those that including again would add nothing to.
  std::set<fs::path> open_, finished_;
  std::map<fs::path, std::size_t> numbers_;
  std::string includes_;
};

}  // namespace

PastedSource paste_user_headers(std::string_view source, const UserHeaders& headers) {
  Paster paster(headers);
  std::string text;
  for (const std::string_view line : split_lines(source)) {
    const auto header =
        std::ranges::find(headers.paths, fs::path(quoted_name(line)), &fs::path::filename);
    text += header == headers.paths.end() ? std::string(line) + '\n'
                                          : paster.copy_of(*header, /*is_conditional=*/false);
  }
  return {text, paster.includes()};
}

}  // namespace ingot::compiler
