// Floating-point reductions as loops around a vector accumulator.
#include <fmt/format.h>
#include <algorithm>

#include "codegen/cpu/vector_printer.h"
#include "codegen/cpu/vectorization.h"

namespace ingot::compiler {

struct VectorPrinter::Accumulator {
  Expr reduction;
  std::string name;
  const Lanes* outer_lanes = nullptr;

  std::string named(std::string_view function) const {
    return name_for(reduction.dtype(), function);
  }

  std::string update(const Code& term) const {
    const Reduction kind = reduction->reduction;
    if (kind == Reduction::kSum || kind == Reduction::kProduct)
      return accumulation(kind, reduction.dtype(), name, term);
    return fmt::format("{0} = {1}({0}, {2});", name, named(reduction_name(kind)), term.text);
  }
};

Code VectorPrinter::reduction_value(Expr value) {
  if (!should_vectorize_reduction(value)) return BodyPrinter::reduction_value(value);
  return call(name_for(value.dtype(), "reduce_" + reduction_name(value->reduction)),
              {vector_reduction(value, nullptr)});
}

Code VectorPrinter::vector_reduction(Expr value, const Lanes* lanes) {
  const Accumulator into{value, scopes().fresh_name(accumulator_name(value->reduction)), lanes};
  const auto outer_axes = std::span(value->axes).first(value->axes.size() - 1);
  if (is_long_sum(value)) {
    scopes().add(fmt::format("WideVec {}{{}};", into.name));
    loops(outer_axes, kReductionNames, [&] { accumulate_in_blocks(into); });
    return call("narrowed", {{into.name}});
  }
  const Code start = scalar(identity_of(value->reduction, value.dtype()));
  scopes().add(fmt::format("{} {} = {}({});", into.named("Vec"), into.name, into.named("broadcast"),
                           start.text));
  loops(outer_axes, kReductionNames, [&] { accumulate_over(into, span_of(value->axes.back())); });
  return {into.name};
}

Code VectorPrinter::reduction_by_rows(Expr value, const Lanes& lanes) {
  const Symbol lane = Symbol::axis(*lanes.axis->extent);
  // The reductions that each term needs are found for all lanes first.
  std::vector<std::pair<Expr, Code>> known;
  const auto for_lane = [&](Expr original, Expr rebuilt) {
    if (original == value || !is_row_reduction(original, lanes.axis) ||
        std::ranges::any_of(value->axes,
                            [&](Symbol inner) { return contains(original->symbols, inner); }))
      return rebuilt;
    count_uses(original);
    const Symbol name = Symbol::size("known", {}, 0);
    known.emplace_back(
        cast(original.dtype(), variable(name) + cast(DType::kFloat64, integer(lane))),
        vector(original, lanes));
    return known.back().first;
  };
  const Expr row = substitute(transform(value, for_lane), {{lanes.axis, Sym(lanes.axis) + lane}});
  count_uses(row);
  const std::string name = scopes().fresh_name("rows");
  scopes().add(fmt::format("Vec {}[kLanes]{};", name, lanes.count ? "{}" : ""));
  Code end{"kLanes"};
  if (lanes.count) end = call("ingot::min", {*lanes.count, end});
  loop(lane, {"lane"}, {"0"}, end, "", [&] {
    for (const auto& [stand_in, code] : known)
      scopes().remember({stand_in, std::nullopt},
                        {fmt::format("{}[{}]", code.text, index(lane).text)});
    const Code partial = vector_reduction(row, nullptr);
    scopes().add(fmt::format("{}[{}] = {};", name, index(lane).text, partial.text));
  });
  return call(
      fmt::format("fold_each<LaneFold::k{}>", type_name_for(reduction_name(value->reduction))),
      {{name}});
}

void VectorPrinter::accumulate_in_blocks(const Accumulator& into) {
  const Span span = span_of(into.reduction->axes.back());
  Accumulator partial = into;
  partial.name = scopes().fresh_name("partial");
  const std::string first = scopes().fresh_name("start");
  const Code end = call("ingot::min", {{fmt::format("{} + {}", first, kSumBlock)}, span.end});
  scopes().open();
  scopes().add(fmt::format("Vec {}{{}};", partial.name));
  accumulate_over(partial, {{first}, end, span.is_whole});
  scopes().add(fmt::format("add_to({}, {});", into.name, partial.name));
  scopes().close_as(fmt::format("for (Index {0} = 0; {0} < {1}; {0} += {2})", first,
                                span.end.within(Binding::kSum), kSumBlock));
}

void VectorPrinter::accumulate_over(const Accumulator& into, const Span& span) {
  const Expr reduction = into.reduction;
  const bool splits_axis = into.outer_lanes == nullptr;
  const auto real = splits_axis ? std::optional(reduction.dtype()) : std::nullopt;
  loop_over(reduction->axes.back(), kReductionNames, span, real, [&](const Lanes* lanes) {
    Code term = vector(reduction->operands[0], splits_axis ? *lanes : *into.outer_lanes);
    if (splits_axis && lanes->count) {
      const Code identity = vector(identity_of(reduction->reduction, reduction.dtype()), *lanes);
      term = call(lanes->named("select"),
                  {call(lanes->named("first_lanes"), {*lanes->count}), term, identity});
    }
    scopes().add(into.update(term));
  });
}

}  // namespace ingot::compiler
