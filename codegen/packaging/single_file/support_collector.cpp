#include "codegen/packaging/single_file/support_collector.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/packaging/single_file/linkage.h"
#include "codegen/text/instruction_sets.h"

namespace ingot::compiler {

std::string titled(const SupportFile& file, std::string_view text) {
  const auto is_code = [](std::string_view line) { return !code_of(line).empty(); };
  if (std::ranges::none_of(split_lines(text), is_code)) return "";
  return fmt::format("{}{}\n", title(file.name), text);
}

std::string guarded(const SupportFile& file, std::string_view text) {
  if (file.guard.empty()) return titled(file, text);
  return titled(file, fmt::format("#ifndef {0}\n#define {0}\n{1}#endif\n", file.guard, text));
}

void SupportCollector::add_headers(Lines lines) {
  for (const std::string_view line : lines) {
    const SupportFile* file = find_support_file(included_name(line));
    if (file != nullptr && !file->guard.empty()) add(*file);
  }
}

std::string SupportCollector::resolve(Lines lines, bool is_conditional) {
  called_.merge(called_functions(join_lines(lines)));
  std::string text;
  int depth = 0;
  for (const std::string_view line : lines) {
    depth += nesting_change(line);
    if (const SupportFile* file = find_support_file(included_name(line))) {
      text += include(*file, is_conditional || depth > 0);
    } else if (directive_of(line) == "include" && macro_of(line) == "INGOT_TARGET_HEADER") {
      for (const InstructionSet& set : kInstructionSets) {
        text += fmt::format("#if INGOT_TARGET == INGOT_ISA_{}\n{}#endif\n", set.macro_name,
                            include(*find_support_file(set.header), true));
      }
    } else {
      text.append(line) += '\n';
    }
  }
  return text;
}

void SupportCollector::add_sources(bool with_kernels) {
  for (std::size_t before = 0; before != present_.size();) {
    before = present_.size();
    for (const auto& [name, file] : support_files()) {
      const bool is_eligible =
          name.ends_with(".cpp") && (with_kernels || file.kernel_lines.empty());
      if (is_eligible && is_needed(file)) add(file);
    }
  }
}

std::vector<SupportCopy> SupportCollector::take() { return std::exchange(copies_, {}); }

void SupportCollector::add(const SupportFile& file) {
  if (!present_.insert(&file).second) return;
  SupportCopy copy = {&file, resolve(file.lines), resolve(file.kernel_lines),
                      resolve(file.closing_lines)};
  copies_.push_back(std::move(copy));
}

std::string SupportCollector::include(const SupportFile& file, bool is_conditional) {
  if (present_.contains(&file)) return "";
  if (is_conditional) return guarded(file, resolve(file.lines, true));
  if (!file.guard.empty()) {
    add(file);
    return "";
  }
  present_.insert(&file);
  return titled(file, resolve(file.lines));
}

bool SupportCollector::is_needed(const SupportFile& source) const {
  if (source.kernel_lines.empty()) {
    const std::string header = fmt::format("{}.h", source.name.substr(0, source.name.rfind('.')));
    return present_.contains(find_support_file(header)) ||
           present_.contains(find_support_file("ingot/" + header));
  }
  // One header declares many kernels, so only the calls tell which of them a model uses.
  std::set<std::string> names = exported_functions(join_lines(source.kernel_lines));
  names.merge(exported_functions(join_lines(source.closing_lines)));
  return std::ranges::any_of(names,
                             [&](const std::string& name) { return called_.contains(name); });
}

}  // namespace ingot::compiler
