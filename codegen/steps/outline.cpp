#include "codegen/steps/outline.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <string_view>

namespace ingot::compiler {
namespace {

/// A module of fewer steps reads better in the function of its parent.
constexpr std::size_t kMinSectionSteps = 3;
/// So few steps read best as one function, whatever their modules.
constexpr std::size_t kMaxUndividedSteps = 12;

/// The child of `parent` that holds the step, or `parent` itself if none does.
std::string_view child_module(const Step& step, std::string_view parent) {
  const std::string_view module = step.origin.module;
  return module.substr(0, module.find('.', parent.size() + 1));
}

/// The innermost module that holds all the steps.
std::string_view common_module(std::span<const Step> steps) {
  std::string_view module;
  while (!steps.empty()) {
    const std::string_view child = child_module(steps.front(), module);
    const auto is_inside = [&](const Step& step) { return child_module(step, module) == child; };
    if (child == module || !std::ranges::all_of(steps, is_inside)) break;
    module = child;
  }
  return module;
}

/// Gathers neighbours into parts of equal length, until the section is short enough.
void shorten(Outline& section) {
  while (section.entries.size() > kMaxSectionEntries) {
    const std::size_t count = section.entries.size();
    std::vector<Outline> parts((count - 1) / kMaxSectionEntries + 1, {.module = section.module});
    for (std::size_t index = 0; index < count; ++index) {
      parts[index * parts.size() / count].entries.push_back(std::move(section.entries[index]));
    }
    section.entries = std::move(parts);
  }
}

Outline section_of(std::span<const Step> steps) {
  Outline section = {.module = std::string(common_module(steps))};
  const bool is_short = steps.size() <= kMaxUndividedSteps;
  while (!steps.empty()) {
    const std::string_view child = child_module(steps.front(), section.module);
    const auto end = std::ranges::find_if(
        steps, [&](const Step& step) { return child_module(step, section.module) != child; });
    const std::span<const Step> run(steps.begin(), end);
    if (is_short || child == section.module || run.size() < kMinSectionSteps) {
      for (const Step& step : run) section.entries.push_back({.step = &step});
    } else {
      section.entries.push_back(section_of(run));
    }
    steps = steps.subspan(run.size());
  }
  shorten(section);
  return section;
}

}  // namespace

Outline outline_of(const Steps& steps) { return section_of(steps); }

}  // namespace ingot::compiler
