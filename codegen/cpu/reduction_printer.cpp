// Reductions as loops around an accumulator.
#include <fmt/format.h>

#include <array>

#include "codegen/cpu/body_printer.h"
#include "codegen/cpu/vectorization.h"

namespace ingot::compiler {
namespace {

/// A float32 sum of more terms than this is taken in blocks, or in float64 if it is scalar, so that
/// its rounding error does not grow with its length. A multiple of every vector's width.
constexpr std::int64_t kSumBlock = 1024;

// In the order of Reduction.
constexpr std::array<const char*, 4> kNames = {"sum", "product", "minimum", "maximum"};

bool is_long_sum(Expr value) {
  Sym terms = 1;
  for (const Symbol axis : value->axes) terms *= *axis->extent;
  return value->reduction == Reduction::kSum && value.dtype() == DType::kFloat32 &&
         !known_le(terms, kSumBlock);
}

const std::vector<std::string>& axis_names() {
  static const std::vector<std::string> names = {"r", "s", "t", "u"};
  return names;
}

}  // namespace

struct BodyPrinter::Accumulator {
  Expr reduction;
  std::string name;
  /// The enclosing vector loop, if each lane has a reduction of its own.
  const Lanes* outer_lanes = nullptr;
  /// Whether the lanes instead share out the innermost axis.
  bool splits_axis = false;

  bool is_vector() const { return outer_lanes || splits_axis; }

  std::string update(const Code& term) const {
    const Reduction kind = reduction->reduction;
    const DType dtype = reduction.dtype();
    if (!is_integer(dtype) && dtype != DType::kBool &&
        (kind == Reduction::kSum || kind == Reduction::kProduct) && !is_complex(dtype)) {
      return fmt::format("{} {}= {};", name, kind == Reduction::kSum ? '+' : '*', term.text);
    }
    if (is_vector())
      return fmt::format("{0} = {1}({0}, {2});", name, kNames[static_cast<int>(kind)], term.text);
    // Any two distinct values of the type show how `combine` spells the operation.
    Buffer operands{.dtype = dtype};
    const Expr step = combine(kind, load(&operands, 0), load(&operands, 1));
    return fmt::format("{} = {};", name, operation_code(step, {{name}, term}).text);
  }
};

Code BodyPrinter::reduction_value(Expr value, const Lanes* lanes) {
  const char* kind = kNames[static_cast<int>(value->reduction)];
  const Accumulator into{value, scopes_.fresh_name(kind), lanes,
                         !lanes && should_vectorize_reduction(value)};
  const bool is_widened = !into.is_vector() && is_long_sum(value);
  const DType dtype = is_widened ? DType::kFloat64 : value.dtype();
  Code start = scalar(identity_of(value->reduction, dtype));
  if (into.is_vector()) start = call("broadcast", {start});
  scopes_.add(
      fmt::format("{} {} = {};", value_type(dtype, into.is_vector()), into.name, start.text));
  accumulate(into, 0);
  Code total{into.name};
  if (into.splits_axis) total = call(fmt::format("reduce_{}", kind), {total});
  if (is_widened) total = call("static_cast<float>", {total});
  return total;
}

void BodyPrinter::accumulate(const Accumulator& into, std::size_t level) {
  const Symbol axis = into.reduction->axes[level];
  const Span span = span_of(axis);
  if (level + 1 < into.reduction->axes.size()) {
    loop(axis, axis_names(), span, false, [&](const Lanes*) { accumulate(into, level + 1); });
    return;
  }
  if (!into.is_vector() || !is_long_sum(into.reduction)) {
    accumulate_over(into, span);
    return;
  }
  Accumulator partial = into;
  partial.name = scopes_.fresh_name("partial");
  const std::string first = scopes_.fresh_name("first");
  const Code end = call("ingot::min", {{fmt::format("{} + {}", first, kSumBlock)}, span.end});
  scopes_.open();
  scopes_.add(fmt::format("Vec {}{{}};", partial.name));
  accumulate_over(partial, {{first}, end, span.is_whole});
  scopes_.add(into.update({partial.name}));
  scopes_.close_as(fmt::format("for (Index {0} = 0; {0} < {1}; {0} += {2})", first,
                               span.end.within(Binding::kSum), kSumBlock));
}

void BodyPrinter::accumulate_over(const Accumulator& into, const Span& span) {
  const Expr reduction = into.reduction;
  loop(reduction->axes.back(), axis_names(), span, into.splits_axis, [&](const Lanes* lanes) {
    Code term = print(reduction->operands[0], lanes ? lanes : into.outer_lanes);
    if (lanes && lanes->count) {
      const Code identity = print(identity_of(reduction->reduction, DType::kFloat32), lanes);
      term = call("select", {call("first_lanes", {*lanes->count}), term, identity});
    }
    scopes_.add(into.update(term));
  });
}

}  // namespace ingot::compiler
