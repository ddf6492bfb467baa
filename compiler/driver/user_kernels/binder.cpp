#include "compiler/driver/user_kernels/binder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "compiler/ir/error.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/graph_builder.h"

namespace ingot::compiler {
namespace {

using Context = UserKernelCall::Context;

/// "aten.add" for "aten.add.Tensor".
std::string_view without_overload(std::string_view op) { return op.substr(0, op.rfind('.')); }

bool implements(const KernelDeclaration& kernel, const std::string& op) {
  return kernel.op == op || kernel.op == without_overload(op);
}

std::string_view name_of(const KernelDeclaration& kernel) {
  return std::string_view(kernel.function).substr(2);
}

void check_operator_name(const KernelDeclaration& kernel) {
  const auto dots = std::ranges::count(kernel.op, '.');
  if (dots < 1 || dots > 2) {
    throw UserError(fmt::format("{}: {:?} is not an operator's name, as \"mylib::gain\" is",
                                kernel.place, kernel.op));
  }
  const std::string_view name = aten_name(kernel.op);
  if (name.ends_with('_') && !name.ends_with("__")) {
    throw UserError(fmt::format("{}: write the kernel for aten::{}, which also serves aten::{}",
                                kernel.place, name.substr(0, name.size() - 1), name));
  }
}

/// The least is the best.
auto preference(const KernelMatch& match) {
  const KernelDeclaration& kernel = *match.kernel;
  return std::tuple(match.problems.size(), kernel.context != Context::kStream,
                    kernel.op != match.binding.op, match.conversions,
                    kernel.template_parameters.size());
}

/// Gives the node a result for each operand that it writes, and copies that over the operand.
void make_writes_explicit(GraphStore& store, const OperatorUse& use,
                          const std::vector<Value*>& written) {
  std::vector<Node*> copies;
  GraphBuilder builder{store, copies, use.node->origin};
  for (Value* operand : written) {
    Value* contents =
        use.node->results.emplace_back(store.make_value(operand->name, operand->type));
    contents->producer = use.node;
    builder.call("aten.copy_.default", operand->name, operand->type,
                 {{"self", operand}, {"src", contents}});
  }
  std::vector<Node*>& nodes = use.graph->nodes;
  nodes.insert(std::ranges::find(nodes, use.node) + 1, copies.begin(), copies.end());
}

void warn(Model& model, const KernelDeclaration& kernel, std::string_view text) {
  model.warn(fmt::format("{}: {} {}", kernel.place, name_of(kernel), text));
}

}  // namespace

KernelBinder::KernelBinder(std::vector<KernelDeclaration> kernels, const Target& target)
    : kernels_(std::move(kernels)) {
  std::ranges::for_each(kernels_, check_operator_name);
  std::erase_if(kernels_, [&](const KernelDeclaration& kernel) {
    return kernel.context == Context::kStream && !target.is_cuda();
  });
}

bool KernelBinder::has_kernel(const std::string& op) const {
  return std::ranges::any_of(kernels_, [&](const auto& kernel) { return implements(kernel, op); });
}

void KernelBinder::bind_operators_without_schema(Model& model) { bind(model, false); }

void KernelBinder::bind_remaining_operators(Model& model) {
  bind(model, true);
  if (!mismatches_.empty()) throw UserError(describe_mismatches());
  for (const KernelDeclaration& kernel : kernels_) {
    if (used_.contains(kernel.op)) continue;
    warn(model, kernel, fmt::format("is unused, since the model never calls {:?}", kernel.op));
  }
}

void KernelBinder::bind(Model& model, bool with_schema) {
  if (kernels_.empty()) return;
  for (const OperatorUse& use : find_operator_uses(model)) {
    if ((use.schema != nullptr) != with_schema || !has_kernel(use.node->op)) continue;
    std::optional<KernelMatch> match = choose(use);
    if (!match) continue;
    if (!use.is_functional) make_writes_explicit(model.store, use, match->written);
    if (use.results.empty() && match->written.empty()) {
      warn(model, *match->kernel,
           "has no result and writes nothing; a tensor that it changes must not be const");
    }
    // The middle part is what comments in the generated code call the step.
    const std::string_view name = without_overload(use.node->op);
    use.node->op = fmt::format("ingot_kernel{}.{}", name.substr(name.find('.')), bindings_.size());
    bindings_[use.node->op] = std::move(match->binding);
  }
}

std::optional<KernelMatch> KernelBinder::choose(const OperatorUse& use) {
  std::vector<KernelMatch> matches;
  for (const KernelDeclaration& kernel : kernels_) {
    if (!implements(kernel, use.node->op)) continue;
    used_.insert(kernel.op);
    matches.push_back(match_kernel(kernel, use));
  }
  KernelMatch best = *std::ranges::min_element(matches, {}, preference);
  // Overloads of one name may differ only in the type of something that this use leaves out.
  const auto rival = std::ranges::find_if(matches, [&](const KernelMatch& other) {
    return preference(other) == preference(best) && other.kernel->function != best.kernel->function;
  });
  if (best.problems.empty() && rival != matches.end()) {
    best.problems.push_back(
        {best.kernel->place, fmt::format("{} at {} fits just as well; remove one of the two",
                                         name_of(*rival->kernel), rival->kernel->place)});
    matches.clear();
  }
  if (best.problems.empty()) return best;
  report(use, best, matches.size());
  return std::nullopt;
}

void KernelBinder::report(const OperatorUse& use, const KernelMatch& match,
                          std::size_t candidates) {
  const std::string subject = fmt::format(
      "{}{} for {}", name_of(*match.kernel),
      candidates > 1 ? fmt::format(", the closest of {} kernels", candidates) : "", use.node->op);
  const std::string origin = to_string(use.node->origin);
  for (const auto& [place, text] : match.problems) {
    auto same = std::ranges::find_if(mismatches_, [&](const Mismatch& earlier) {
      return earlier.place == place && earlier.subject == subject && earlier.problem == text;
    });
    if (same == mismatches_.end()) same = mismatches_.insert(same, {place, subject, text});
    if (!origin.empty() && std::ranges::count(same->origins, origin) == 0) {
      same->origins.push_back(origin);
    }
  }
}

std::string KernelBinder::describe_mismatches() const {
  std::string text = "the kernels do not fit the model:";
  for (const auto& [place, subject, problem, origins] : mismatches_) {
    std::string where = origins.empty() ? "" : " at " + origins[0];
    if (origins.size() > 1) where += fmt::format(" and {} more", origins.size() - 1);
    text += fmt::format("\n  {}: {}; in {}{}", place, problem, subject, where);
  }
  return text;
}

}  // namespace ingot::compiler
