#include "codegen/steps/outline.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>
#include <string_view>

namespace ingot::compiler {
namespace {

/// A module of fewer steps reads better in the function of its parent.
constexpr std::size_t kMinSectionSteps = 3;
/// So few steps read best as one function, whatever their modules.
constexpr std::size_t kMaxUndividedSteps = 12;
constexpr std::size_t kMaxStraySteps = 4;

/// A step, and the module that it is printed in.
struct Placed {
  const Step* step;
  std::string_view module;
};

/// The child of `parent` that holds the step, or `parent` itself if none does.
std::string_view child_module(const Placed& step, std::string_view parent) {
  return step.module.substr(0, step.module.find('.', parent.size() + 1));
}

/// The innermost module that holds all the steps.
std::string_view common_module(std::span<const Placed> steps) {
  std::string_view module;
  while (!steps.empty()) {
    const std::string_view child = child_module(steps.front(), module);
    const auto is_inside = [&](const Placed& step) { return child_module(step, module) == child; };
    if (child == module || !std::ranges::all_of(steps, is_inside)) break;
    module = child;
  }
  return module;
}

/// What is computed only when it is first needed, as a mask is, would cut that layer in two. So a
/// few steps from elsewhere join the module that is on both their sides.
std::vector<Placed> place(const Steps& steps) {
  std::vector<Placed> placed;
  for (const Step& step : steps) placed.push_back({&step, step.origin.module});
  for (std::size_t before = 0; before < placed.size(); ++before) {
    for (std::size_t after = before + 2;
         after < std::min(placed.size(), before + kMaxStraySteps + 2); ++after) {
      const std::string_view around = common_module(std::array{placed[before], placed[after]});
      for (Placed& between : std::span(placed).subspan(before + 1, after - before - 1)) {
        if (common_module(std::array{between, placed[after]}).size() < around.size())
          between.module = around;
      }
    }
  }
  return placed;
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

Outline section_of(std::span<const Placed> steps) {
  Outline section = {.module = std::string(common_module(steps))};
  const bool is_short = steps.size() <= kMaxUndividedSteps;
  while (!steps.empty()) {
    const std::string_view child = child_module(steps.front(), section.module);
    const auto end = std::ranges::find_if(
        steps, [&](const Placed& step) { return child_module(step, section.module) != child; });
    const std::span<const Placed> run(steps.begin(), end);
    if (is_short || child == section.module || run.size() < kMinSectionSteps) {
      for (const Placed& each : run) section.entries.push_back({.step = each.step});
    } else {
      section.entries.push_back(section_of(run));
    }
    steps = steps.subspan(run.size());
  }
  shorten(section);
  return section;
}

}  // namespace

Outline outline_of(const Steps& steps) { return section_of(place(steps)); }

}  // namespace ingot::compiler
