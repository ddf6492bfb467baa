#include "compiler/ir/loop_queries.h"

#include <algorithm>
#include <unordered_set>

namespace ingot::compiler {
namespace {

class CertainParts {
 public:
  void add(Expr value) {
    if (!seen_.insert(value).second) return;
    const std::size_t outer = bound_.size();
    bound_.insert(bound_.end(), value->axes.begin(), value->axes.end());
    if (value->op == Op::kBranch) {
      add(value->operands[0]);
    } else if (std::ranges::all_of(value->axes, always_runs)) {
      for (const Expr child : children_of(value)) add(child);
    }
    bound_.erase(bound_.begin() + static_cast<std::ptrdiff_t>(outer), bound_.end());
    const auto is_used = [&](Symbol axis) { return contains(value->symbols, axis); };
    if (std::ranges::none_of(bound_, is_used)) parts.push_back(value);
  }

  std::vector<Expr> parts;

 private:
  /// As far as data goes. Where a size of the inputs is zero, nothing is out of bounds.
  static bool always_runs(Symbol axis) { return is_uniform(*axis->extent); }

  std::vector<Symbol> bound_;
  std::unordered_set<Expr> seen_;
};

}  // namespace

Sym iterations_of(std::span<const Symbol> axes) {
  Sym count = 1;
  for (const Symbol axis : axes) count *= *axis->extent;
  return count;
}

bool is_uniform(Sym value) {
  return definitions_in(value).empty() && std::ranges::none_of(value.symbols(), [](Symbol each) {
           return each->extent.has_value();
         });
}

std::optional<Sym> find_divisor(Sym index, Symbol axis) {
  for (const Term& term : index.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->symbol || !atom->left.depends_on(axis)) continue;
      const bool divides = atom->kind == Atom::Kind::kFloorDiv || atom->kind == Atom::Kind::kMod;
      const bool is_fixed =
          std::ranges::none_of(atom->right.symbols(), [](Symbol s) { return !!s->extent; });
      if (divides && is_fixed && stride_along(atom->left, axis) == Sym(1) &&
          atom->right != *axis->extent && known_le(0, atom->right) &&
          divide_exactly(*axis->extent, atom->right)) {
        return atom->right;
      }
      if (const auto inner = find_divisor(atom->left, axis)) return inner;
    }
  }
  return std::nullopt;
}

std::vector<Expr> certain_parts(Expr value) {
  CertainParts certain;
  certain.add(value);
  return std::move(certain.parts);
}

bool runs_on_host(const Step& step) {
  if (const auto* call = std::get_if<UserKernelCall>(&step.action))
    return call->context != UserKernelCall::Context::kStream;
  return std::holds_alternative<LibtorchCall>(step.action);
}

}  // namespace ingot::compiler
