// Finds independent chains among steps that are each too small to share among threads.
#include <ingot/cpu/parallel.h>

#include <algorithm>
#include <span>

#include "compiler/ir/loop_queries.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// Bounds the search, the length of the generated function and the memory that is live at once.
constexpr std::size_t kMaxSteps = 24;

/// The step's work in multiply-adds, unless it might be split or cannot run on any thread.
std::optional<std::int64_t> small_work(const Step& step, const Accesses& accesses) {
  const auto* call = std::get_if<Call>(&step.action);
  const auto* loop = std::get_if<Loop>(&step.action);
  if ((!call && !loop) || (call && facts_of(call->kernel).can_fault)) return std::nullopt;
  const auto is_fixed = [](const Buffer* buffer) {
    return buffer->elements().constant().has_value();
  };
  if (std::ranges::any_of(expressions_of(step), [](Expr each) { return each->can_fault; }) ||
      !std::ranges::all_of(accesses.writes, is_fixed))
    return std::nullopt;
  const Sym work = call ? floor_div(flops_of(step), 2)
                        : (flops_of(step) + iterations_of(symbols_of(loop->axes))) *
                              (kMinThreadWork / kMinTaskCost);
  return known_lt(work, 2 * kMinThreadWork) ? std::optional(work.hint()) : std::nullopt;
}

/// Whether the two stores fill different parts of their buffer, as those of a concatenation do.
bool are_apart(const Store& a, const Store& b) {
  Sym period = 1;
  for (auto size = a.buffer->shape.rbegin(); size != a.buffer->shape.rend(); ++size) {
    period *= *size;
    if (period == 0) return true;
    const Range first = mod(a.offset, period).range(), second = mod(b.offset, period).range();
    if (first.max < second.min || second.max < first.min) return true;
  }
  return false;
}

struct BranchStep {
  const Step* step;
  Accesses accesses;
  std::optional<std::int64_t> work;
};

bool conflict(const BranchStep& a, const BranchStep& b) {
  const auto disturbs = [](const BranchStep& writer, const BranchStep& other) {
    return std::ranges::any_of(writer.accesses.writes, [&](const Buffer* buffer) {
      if (other.accesses.is_read(buffer)) return true;
      if (!other.accesses.is_written(buffer)) return false;
      const std::vector<const Store*> ours = stores_of(*writer.step),
                                      theirs = stores_of(*other.step);
      const auto stores_all = [](const BranchStep& each) {
        return each.accesses.writes.size() == 1 && stores_of(*each.step).size() == 1;
      };
      return !stores_all(writer) || !stores_all(other) || !are_apart(*ours[0], *theirs[0]);
    });
  };
  return disturbs(a, b) || disturbs(b, a);
}

/// For each of some leading steps, a number that it shares with all that it is connected to.
using Chains = std::vector<std::size_t>;

/// The chains of the leading steps with which most work moves off the longest chain. Empty if that
/// would not repay a thread.
Chains best_chains(std::span<const BranchStep> steps) {
  Chains chains, best;
  std::int64_t best_gain = kMinThreadWork - 1;
  for (std::size_t last = 0; last < std::min(steps.size(), kMaxSteps) && steps[last].work; ++last) {
    chains.push_back(last);
    for (std::size_t earlier = 0; earlier < last; ++earlier) {
      if (chains[earlier] != last && conflict(steps[earlier], steps[last]))
        std::ranges::replace(chains, std::size_t{chains[earlier]}, last);
    }
    std::vector<std::int64_t> work(last + 1);
    std::int64_t total = 0;
    for (std::size_t each = 0; each <= last; ++each) {
      work[chains[each]] += *steps[each].work;
      total += *steps[each].work;
    }
    if (const std::int64_t gain = total - std::ranges::max(work); gain > best_gain) {
      best_gain = gain;
      best = chains;
    }
  }
  return best;
}

void schedule_block(Steps& block) {
  for (Step& step : block) {
    const auto* tiles = std::get_if<Tiles>(&step.action);
    if (tiles && tiles->is_threaded()) continue;
    for (Steps* inner : blocks_of(step)) schedule_block(*inner);
  }
  Steps steps = std::exchange(block, {});
  std::vector<BranchStep> candidates;
  for (const Step& step : steps) {
    BranchStep& candidate = candidates.emplace_back(BranchStep{&step, accesses_of(step)});
    candidate.work = small_work(step, candidate.accesses);
  }
  for (std::size_t next = 0; next < steps.size();) {
    const Chains chains = best_chains(std::span(candidates).subspan(next));
    if (chains.empty()) {
      block.push_back(std::move(steps[next++]));
      continue;
    }
    std::vector<Steps> branches(chains.size());
    for (const std::size_t chain : chains) branches[chain].push_back(std::move(steps[next++]));
    std::erase_if(branches, [](const Steps& branch) { return branch.empty(); });
    const Origin origin = branches[0][0].origin;
    block.push_back({SideBySide{std::move(branches)}, {}, origin});
  }
}

}  // namespace

void schedule_branches(Program& program) {
  for (Function& function : program.functions) schedule_block(function.steps);
}

}  // namespace ingot::compiler
