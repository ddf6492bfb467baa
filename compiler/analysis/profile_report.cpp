// Prints a profile.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "codegen/kernels/kernel_table.h"
#include "compiler/analysis/figures.h"
#include "compiler/analysis/profile.h"

namespace ingot::compiler {
namespace {

/// Steps taken together.
struct Total {
  double microseconds = 0, flops = 0, bytes = 0, arithmetic_us = 0, memory_us = 0;

  void add(const Profile& profile, const StepProfile& step) {
    microseconds += step.median_us;
    flops += step.flops;
    bytes += step.bytes;
    arithmetic_us += profile.arithmetic_us(step);
    memory_us += profile.memory_us(step);
  }

  double ceiling_share() const { return share_of(std::max(arithmetic_us, memory_us)); }
  const char* ceiling() const { return arithmetic_us >= memory_us ? "fma" : "memory"; }
  double share_of(double least_us) const { return microseconds > 0 ? least_us / microseconds : 0; }
};

Total total_of(const Profile& profile, std::span<const StepProfile> steps) {
  Total total;
  for (const StepProfile& step : steps) total.add(profile, step);
  return total;
}

std::string row(const Total& part, const Total& whole, std::string_view kind,
                std::string_view what) {
  const std::string text = fmt::format("{:>11.2f} {:>5.1f}% {:>11} {:>9} {:>5.0f}% {:<7} {:<21} {}",
                                       part.microseconds, 100 * whole.share_of(part.microseconds),
                                       quantity(static_cast<std::int64_t>(part.flops), "FLOP"),
                                       quantity(static_cast<std::int64_t>(part.bytes), "B"),
                                       100 * part.ceiling_share(), part.ceiling(), kind, what);
  return text.substr(0, text.find_last_not_of(' ') + 1) + '\n';
}

}  // namespace

std::string profile_text(const Profile& profile) {
  const Total whole = total_of(profile, profile.steps);
  std::string text = fmt::format("{:>11} {:>6} {:>11} {:>9} {:>6} {:<7} {:<21} {}\n", "us", "time",
                                 "work", "data", "share", "of", "kernel", "module and operators");
  std::map<std::string, Total> kinds;
  for (const StepProfile& step : profile.steps) {
    const std::string kind = kernel_of(*step.step);
    text += row(total_of(profile, {&step, 1}), whole, kind, describe_step(*step.step));
    kinds[kind].add(profile, step);
  }
  text += '\n';
  for (const auto& [kind, total] : kinds) text += row(total, whole, kind, "");
  return text + row(whole, whole, "all", "") +
         fmt::format("\nceilings: {:.0f} GFLOP/s in FMA, {:.1f} GB/s from memory\n",
                     profile.peak_flops / 1e9, profile.memory_bandwidth / 1e9);
}

std::string profile_json(const Profile& profile) {
  nlohmann::ordered_json steps = nlohmann::ordered_json::array();
  for (const StepProfile& step : profile.steps) {
    const Total total = total_of(profile, {&step, 1});
    steps.push_back({{"step", step.number},
                     {"module", step.step->origin.module},
                     {"operators", step.step->operators},
                     {"kernel", kernel_of(*step.step)},
                     {"runs", step.runs},
                     {"median_us", step.median_us},
                     {"min_us", step.min_us},
                     {"flops", step.flops},
                     {"bytes", step.bytes},
                     {"ceiling", total.ceiling()},
                     {"ceiling_share", total.ceiling_share()}});
  }
  const Total whole = total_of(profile, profile.steps);
  const nlohmann::ordered_json report = {{"peak_flops", profile.peak_flops},
                                         {"memory_bandwidth", profile.memory_bandwidth},
                                         {"fma_share", whole.share_of(whole.arithmetic_us)},
                                         {"memory_share", whole.share_of(whole.memory_us)},
                                         {"steps", steps}};
  return report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace ingot::compiler
