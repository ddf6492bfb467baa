// The page of `ingot inspect --html`. It has no scripts, and loads nothing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "codegen/text/templates.h"
#include "compiler/analysis/figures.h"
#include "compiler/analysis/report.h"

namespace ingot::compiler {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return html;
}

/// For any text from the archive. It never goes into an attribute.
std::string name_html(std::string_view name) { return escaped(printable(name)); }

std::string arena_boxes(const Plan& plan, std::size_t method) {
  constexpr double kHeight = 1000;
  const double scale = kHeight / static_cast<double>(plan.memory[method].arena_bytes.hint());
  std::string boxes;
  int hue = 0;
  for (const auto& [buffer, offset, bytes, first, last] : arena_buffers(plan, method)) {
    if (bytes == 0) continue;
    hue = (hue + 137) % 360;  // The golden angle keeps neighbours apart.
    boxes += fmt::format(
        R"svg(<rect x="{}" width="{}" y="{:.3f}" height="{:.3f}" fill="hsl({} 45% 58%)">)svg"
        "<title>{}: {}{}, {}, steps {} to {}</title></rect>\n",
        first, last - first + 1, kHeight - static_cast<double>(offset + bytes) * scale,
        static_cast<double>(bytes) * scale, hue, name_html(buffer->name), name_of(buffer->dtype),
        name_html(to_string(buffer->shape)), quantity(bytes, "B"), first, last);
  }
  return boxes;
}

struct Cost {
  int steps = 0;
  std::int64_t flops = 0;
  double microseconds = 0;

  void operator+=(const Cost& other) {
    steps += other.steps;
    flops += other.flops;
    microseconds += other.microseconds;
  }
};

struct Entry {
  int number = 0;
  const Step* step = nullptr;
  Cost cost;
};

/// The rows of one method. Their bars show time if there is a profile, and otherwise arithmetic.
class CostTable {
 public:
  CostTable(const Function& function, const Profile* profile) : is_timed_(profile != nullptr) {
    for_each_tiled_step(function.steps, [&](const Step& step, std::int64_t tiles) {
      const std::int64_t flops = blocks_of(step).empty() ? tiles * flops_of(step).hint() : 0;
      entries_.push_back({static_cast<int>(entries_.size()), &step, {1, flops}});
    });
    if (profile != nullptr) {
      for (const StepProfile& step : profile->steps)
        entries_[step.number].cost.microseconds = step.median_us;
    }
    whole_ = cost_of(entries_);
  }

  std::string heading() const {
    return fmt::format(
        R"(<div class="row heading"><span></span><span>Steps</span><span>Work</span>{}</div>)",
        is_timed_ ? R"(<span>Time</span><span>Of all time</span><span class="bar"></span>)"
                  : R"(<span>Of all work</span><span class="bar"></span>)");
  }

  std::string by_kernel() const {
    std::map<std::string, Cost> kinds;
    for (const Entry& entry : entries_) kinds[kernel_of(*entry.step)] += entry.cost;
    std::string rows;
    for (const auto& [kind, cost] : kinds) rows += row("div", name_html(kind), cost);
    return rows;
  }

  std::string by_module() const { return by_module(entries_, 0); }

 private:
  static Cost cost_of(std::span<const Entry> entries) {
    Cost total;
    for (const Entry& entry : entries) total += entry.cost;
    return total;
  }

  std::string row(std::string_view tag, const std::string& label, const Cost& cost) const {
    const auto measure = [this](const Cost& of) {
      return is_timed_ ? of.microseconds : static_cast<double>(of.flops);
    };
    const double percent = measure(whole_) > 0 ? 100 * measure(cost) / measure(whole_) : 0;
    return fmt::format(
        R"(<{0} class="row"><span>{1}</span><span>{2}</span><span>{3}</span>{4})"
        R"(<span>{5:.1f}%</span><span class="bar"><i style="width: {5:.1f}%"></i></span></{0}>)"
        "\n",
        tag, label, cost.steps, quantity(cost.flops, "FLOP"),
        is_timed_ ? fmt::format("<span>{:.1f} &micro;s</span>", cost.microseconds) : "", percent);
  }

  /// `path` is the part of its module's name that no row above has given.
  std::string step_row(const Entry& entry, std::string_view path) const {
    const Step& step = *entry.step;
    const std::string line =
        step.origin.file.empty() ? "" : fmt::format(", {}:{}", step.origin.file, step.origin.line);
    return row("div",
               fmt::format("{}{}{} <small>{}, step {}{}</small>", name_html(path),
                           path.empty() ? "" : ": ",
                           name_html(fmt::to_string(fmt::join(distinct_operators(step), ", "))),
                           name_html(kernel_of(step)), entry.number, name_html(line)),
               entry.cost);
  }

  /// Consecutive steps of one module fold into a row. `known` characters of all names are the same.
  std::string by_module(std::span<const Entry> entries, std::size_t known, int depth = 0) const {
    constexpr int kMaxDepth = 16;
    const auto path_of = [known](const Entry& entry) {
      const std::string_view module = entry.step->origin.module;
      return module.substr(std::min(known, module.size()));
    };
    const auto child_of = [&](const Entry& entry) {
      return path_of(entry).substr(0, path_of(entry).find('.'));
    };
    std::string rows;
    for (auto first = entries.begin(); first != entries.end();) {
      const std::string_view child = child_of(*first);
      const auto is_other = [&](const Entry& entry) { return child_of(entry) != child; };
      const bool may_fold = !child.empty() && depth < kMaxDepth;
      const auto end = may_fold ? std::find_if(first, entries.end(), is_other) : first + 1;
      const std::span<const Entry> group(first, end);
      if (group.size() == 1) {
        rows += step_row(*first, path_of(*first));
      } else {
        rows += fmt::format("<details{}>{}{}</details>\n",
                            2 * group.size() > entries.size() ? " open" : "",
                            row("summary", name_html(child), cost_of(group)),
                            by_module(group, known + child.size() + 1, depth + 1));
      }
      first = end;
    }
    return rows;
  }

  bool is_timed_;
  std::vector<Entry> entries_;
  Cost whole_;
};

std::string method_html(const Plan& plan, std::size_t method, const Profile* profile) {
  const Function& function = plan.program.functions[method];
  const MethodFigures figures = figures_of(plan, method);
  const CostTable table(function, profile);
  return fill_template("report_method.html", {{"name", name_html(function.name)},
                                              {"summary", escaped(method_text(plan, method))},
                                              {"steps", std::to_string(figures.steps)},
                                              {"arena", quantity(figures.arena_bytes, "B")},
                                              {"buffers", arena_boxes(plan, method)},
                                              {"heading", table.heading()},
                                              {"kernels", table.by_kernel()},
                                              {"modules", table.by_module()}});
}

}  // namespace

std::string inspection_html(const Compilation& compilation, const std::string& name,
                            const Profiles& profiles) {
  const Plan& plan = compilation.plan;
  std::string summary = model_text(plan), methods, operators;
  for (const std::string& warning : compilation.model->warnings)
    summary += fmt::format("  warning   {}\n", printable(warning));
  for (std::size_t method = 0; method < plan.program.functions.size(); ++method)
    methods +=
        method_html(plan, method, profiles.contains(method) ? &profiles.at(method) : nullptr);
  for (const Dispatch& entry : plan.program.dispatch) {
    operators +=
        fmt::format(R"(<div class="row"><span>{}</span><span>{}</span><span>{}</span></div>)"
                    "\n",
                    name_html(entry.op), entry.count, name_of(entry.kind));
  }
  return fill_template("report.html", {{"name", name_html(name)},
                                       {"summary", escaped(summary)},
                                       {"methods", methods},
                                       {"operators", operators}});
}

}  // namespace ingot::compiler
