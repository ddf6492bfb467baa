#include "compiler/lowering/provenance.h"

#include <algorithm>

namespace ingot::compiler {
namespace {

bool shares_a_buffer(Expr a, Expr b) {
  const std::vector<Expr> reads = loads_in(b);
  return std::ranges::any_of(loads_in(a), [&](Expr read) {
    return std::ranges::any_of(reads, [&](Expr other) { return read->buffer == other->buffer; });
  });
}

}  // namespace

void ProvenanceTracker::begin(Provenance current) {
  current_ = std::move(current);
  operands_.clear();
}

void ProvenanceTracker::add_operand(Expr body, Provenance provenance) {
  if (!provenance.operators.empty()) operands_.emplace_back(body, std::move(provenance));
}

Provenance ProvenanceTracker::of(const std::vector<Expr>& values) const {
  Provenance result{{}, current_.origin, current_.name};
  for (const auto& [body, operand] : operands_) {
    if (std::ranges::none_of(values, [&](Expr value) { return shares_a_buffer(body, value); }))
      continue;
    if (current_.operators.empty()) result.origin = operand.origin;
    result.operators.insert(result.operators.end(), operand.operators.begin(),
                            operand.operators.end());
  }
  result.operators.insert(result.operators.end(), current_.operators.begin(),
                          current_.operators.end());
  return result;
}

Provenance ProvenanceTracker::of_stored(Expr value) const {
  const Sym operations = operations_in(value);
  for (const auto& [body, operand] : operands_) {
    const bool is_related =
        value->reads_memory ? shares_a_buffer(body, value) : !body->reads_memory;
    if (is_related && operations_in(body) == operations) return operand;
  }
  if (value->op == Op::kLoad && !value->can_fault) {
    return {{"copy"}, current_.origin, value->buffer->name};
  }
  return of({value});
}

}  // namespace ingot::compiler
