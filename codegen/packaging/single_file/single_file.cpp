#include "codegen/packaging/single_file/single_file.h"

#include <fmt/format.h>
#include <ingot/version.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "codegen/clang/format.h"
#include "codegen/packaging/single_file/linkage.h"
#include "codegen/packaging/single_file/support_collector.h"
#include "codegen/text/templates.h"

namespace ingot::compiler {
namespace {

using Copies = std::vector<SupportCopy>;

constexpr auto kNowhere = std::string_view::npos;
constexpr std::string_view kVersionMacro = "INGOT_ABI";

std::string version_namespace() {
  return fmt::format("v{}_{}_{}", INGOT_VERSION_MAJOR, INGOT_VERSION_MINOR, INGOT_VERSION_PATCH);
}

/// What the macros of this version's copies start with.
std::string version_prefix() { return "INGOT_V" + version_namespace().substr(1); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != kNowhere; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// Lines that were taken out leave the blank ones around them side by side.
std::string tidied(std::string text) {
  while (text.find("\n\n\n") != kNowhere) text = replaced(text, "\n\n\n", "\n\n");
  return text;
}

/// Names the version after each `ingot::`, which alone may mean another's in the user's file.
std::string qualified(std::string_view text) {
  constexpr std::string_view kScope = "ingot::";
  std::string result;
  for (std::string_view line : split_lines(text)) {
    for (std::size_t at = 0; (at = code_of(line).find(kScope)) != kNowhere;) {
      const unsigned char before = at == 0 ? ' ' : line[at - 1];
      result += line.substr(0, at + kScope.size());
      line.remove_prefix(at + kScope.size());
      if (std::isalnum(before) != 0 || before == '_' || line.starts_with(kVersionMacro)) continue;
      result += version_namespace() + "::";
    }
    result.append(line) += '\n';
  }
  return result;
}

/// Drops the #include of each support header, and puts `text` before the first that `is_place`.
template <typename Predicate>
std::string with_support(Lines lines, const Predicate& is_place, std::string text) {
  std::string result;
  for (const std::string_view line : lines) {
    const std::string_view name = included_name(line);
    const bool is_support = name.starts_with("ingot/") && find_support_file(name) != nullptr;
    if (is_place(name)) result += std::exchange(text, "");
    if (!is_support && !is_place(name)) result.append(line) += '\n';
  }
  return result;
}

std::string header_support(const Copies& copies) {
  const SupportFile* version = find_support_file("ingot/version.h");
  Substitutions values = {{"namespace", version_namespace()},
                          {"prefix", version_prefix()},
                          {"major", std::to_string(INGOT_VERSION_MAJOR)},
                          {"minor", std::to_string(INGOT_VERSION_MINOR)},
                          {"patch", std::to_string(INGOT_VERSION_PATCH)}};
  for (const SupportCopy& copy : copies) {
    const SupportFile& file = *copy.file;
    if (&file == version) {
      values["version"] = guarded(file, copy.text);
      continue;
    }
    const std::string text = replaced(qualified(copy.text), kVersionMacro, version_namespace());
    values["copies"] +=
        titled(file, fmt::format("#if !defined({0}_{1}) && !({0}_IS_FIRST && defined({2}))\n"
                                 "#define {0}_{1}\n{3}#endif\n",
                                 version_prefix(), replaced(std::string(file.guard), "INGOT_", ""),
                                 file.guard, text));
    values["guards"] += fmt::format("#define {}\n", file.guard);
  }
  return tidied(fill_template("single_file.h", values));
}

std::string self_contained_header(const std::string& header, SupportCollector& collector) {
  static const std::string kOffered = fill_template("offered_headers.h", {});
  collector.add_headers(split_lines(header));
  collector.add_headers(split_lines(kOffered));
  const std::string own = format_cpp(qualified(header));
  return tidied(with_support(
      split_lines(own), [](std::string_view name) { return name.starts_with("ingot/"); },
      header_support(collector.take())));
}

/// The support code of a source, by where it goes.
struct SourceSupport {
  std::string shared, own, kernels, closing;

  void add_shared(const SupportCopy& copy) {
    const SupportFile& file = *copy.file;
    shared += guarded(file, file.guard.empty() ? with_shared_linkage(copy.text) : copy.text);
    kernels += titled(file, copy.kernels);
    closing += titled(file, with_shared_linkage(copy.closing));
  }

  void add_own(const SupportCopy& copy) {
    const SupportFile& file = *copy.file;
    own += guarded(file, with_internal_linkage(copy.text));
    kernels += titled(file, copy.kernels);
    closing += titled(file, with_internal_linkage(copy.closing));
  }
};

std::string self_contained_source(const PastedSource& source, const std::string& name,
                                  SupportCollector& collector) {
  const std::vector<std::string_view> lines = split_lines(source.text);
  // Only a source for CPUs has these lines around its kernels.
  const auto begin = std::ranges::find(lines, "ingot/cpu/target_begin.h", included_name);
  const auto end = std::ranges::find(lines, "ingot/cpu/target_end.h", included_name);
  const auto rest = end == lines.end() ? end : end + 1;
  const bool has_kernels = begin != end;

  // What the user's own files can name must be one and the same throughout the program.
  SourceSupport support;
  collector.add_headers(split_lines(source.user_includes));
  // That is all of it for CUDA, whose header names classes that only the source sees defined.
  if (!has_kernels) collector.add_headers(lines);
  collector.add_sources(has_kernels);
  for (const SupportCopy& copy : collector.take()) support.add_shared(copy);

  collector.add_headers(lines);
  const std::string model_kernels = collector.resolve({begin, end});
  collector.add_sources(has_kernels);
  const std::string region_end = collector.resolve({end, rest});
  for (const SupportCopy& copy : collector.take()) support.add_own(copy);

  const std::string opening = fill_template(
      "single_file.cpp", {{"file_stem", name}, {"shared", support.shared}, {"own", support.own}});
  const auto is_header = [&](std::string_view included) { return included == name + ".h"; };
  std::string text = with_support({lines.begin(), begin}, is_header, tidied(opening));
  text += tidied(with_internal_linkage(model_kernels + support.kernels) + region_end);
  text += with_support({rest, lines.end()}, is_header, "");
  if (!support.closing.empty()) {
    text += tidied(fmt::format("\n#ifndef INGOT_TARGET\n{}#endif\n", support.closing));
  }
  return text;
}

}  // namespace

void make_self_contained(GeneratedSource& files, const std::string& name,
                         const UserHeaders& user_headers) {
  SupportCollector collector;
  files.header = self_contained_header(files.header, collector);
  const PastedSource pasted = paste_user_headers(files.source, user_headers);
  files.source = self_contained_source(pasted, name, collector);
}

}  // namespace ingot::compiler
