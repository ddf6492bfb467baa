#include "codegen/cpu/vector_printer.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>

#include "codegen/cpu/vectorization.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

bool is_ordinary_number(Expr value) {
  return real_value(value) && *real_value(value) == *real_value(value);
}

Code converted(DType to, DType from, const Code& lanes, const Lanes& kind) {
  const bool is_single = kind.real == DType::kFloat32;
  if (to == DType::kBool) return infix(lanes, "!=", {is_single ? "0.0F" : "0.0"});
  if (from == DType::kBool) {
    const Code one = call(kind.named("broadcast"), {{is_single ? "1.0F" : "1.0"}});
    return call(kind.named("select"), {lanes, one, {kind.named("Vec{}")}});
  }
  return is_byte(to) ? call(fmt::format("wrap<{}>", cpp_type(to)), {lanes}) : lanes;
}

std::vector<Code> with_count(std::vector<Code> arguments, const Lanes& lanes) {
  if (lanes.count) arguments.push_back(*lanes.count);
  return arguments;
}

}  // namespace

VectorPrinter::Span VectorPrinter::span_of(Symbol axis) {
  return {{"0"}, index(*axis->extent), divide_exactly(*axis->extent, kPanelWidth).has_value()};
}

void VectorPrinter::loop_over(Symbol axis, const Names& names, const Span& span,
                              std::optional<DType> real,
                              const std::function<void(const Lanes*)>& body) {
  Lanes lanes{axis, {}, real.value_or(DType::kFloat32)};
  loop(axis, names, span.begin, span.end, real ? lanes.named("kLanes") : "", [&] {
    if (!span.is_whole) lanes.count = infix(span.end, "-", index(axis));
    body(real ? &lanes : nullptr);
  });
}

Code VectorPrinter::vector(Expr value, const Lanes& lanes) {
  if (!contains(value->symbols, lanes.axis)) {
    return call(lanes.named(value.dtype() == DType::kBool ? "broadcast_mask" : "broadcast"),
                {scalar(value)});
  }
  const std::string type = lanes.type_of(value.dtype());
  return placed({value, lanes.axis}, type, [&] {
    if (lanes.real == DType::kFloat32 && is_row_reduction(value, lanes.axis))
      return reduction_by_rows(value, lanes);
    if (!has_vector_form(value, lanes.axis, lanes.real)) return lane_by_lane(value, lanes);
    if (value->op == Op::kReduce) return vector_reduction(value, &lanes);
    if (value->op != Op::kBranch) return vector_operation(value, lanes);
    return branch_value(value, type, [&](Expr side) { return vector(side, lanes); });
  });
}

Code VectorPrinter::vector_operation(Expr value, const Lanes& lanes) {
  if (value->op == Op::kLoad) return vector_load(value, lanes);
  if (is_position(value, lanes.axis)) return infix({"iota()"}, "+", scalar(value));
  if (value->op == Op::kCast && value->operands[0].dtype() == DType::kInt32)
    return call("to_floats", {integer_lanes(value->operands[0], lanes)});
  if (value->op == Op::kCast && is_half(value->operands[0].dtype())) {
    const Expr half = value->operands[0];
    if (half->op == Op::kLoad)
      return call("load_halves", with_count({address(half->buffer, half->index)}, lanes));
    return call(fmt::format("round_to<{}>", cpp_type(half.dtype())),
                {vector(half->operands[0], lanes)});
  }
  if (is_complex_part(value)) {
    const Expr read = value->operands[0];
    return call("load_" + value->text, with_count({address(read->buffer, read->index),
                                                   index(*stride_along(read->index, lanes.axis))},
                                                  lanes));
  }
  if (const std::optional<Sym> margin = margin_of(value)) {
    // The sides stay apart, since either may be as large as an integer can be.
    const auto side = [&](Expr each) {
      return each->op == Op::kIndex ? any_integer(each->index) : scalar(each);
    };
    const Code left = side(value->operands[0]), right = side(value->operands[1]);
    const bool is_strict = value->op == Op::kLess;
    if (stride_along(*margin, lanes.axis) == Sym(-1))
      return call(is_strict ? "lanes_below" : "lanes_up_to", {left, right});
    return prefix("~", call(is_strict ? "lanes_up_to" : "lanes_below", {right, left}));
  }
  const std::string_view sign = infix_of(value->op);
  std::vector<Code> operands;
  for (const Expr operand : value->operands) {
    // C++ broadcasts a float that meets a vector in an operator.
    const bool stays_scalar =
        !sign.empty() && operand.dtype() == lanes.real && !contains(operand->symbols, lanes.axis);
    operands.push_back(stays_scalar ? scalar(operand) : vector(operand, lanes));
  }
  if (!sign.empty()) return infix(operands[0], sign, operands[1]);
  switch (value->op) {
    case Op::kCast:
      return converted(value.dtype(), value->operands[0].dtype(), operands[0], lanes);
    case Op::kNegate:
      return prefix("-", operands[0]);
    case Op::kNot:
      return prefix("~", operands[0]);
    case Op::kFunction:
      return call(lanes.named(value->text), operands);
    case Op::kSelect:
      if (value.dtype() == DType::kBool) return conditional(operands[0], operands[1], operands[2]);
      return call(lanes.named("select"), operands);
    case Op::kMinimum:
    case Op::kMaximum: {
      // A bound that cannot be NaN needs one instruction instead of three.
      const bool is_minimum = value->op == Op::kMinimum;
      if (is_ordinary_number(value->operands[0])) std::swap(operands[0], operands[1]);
      if (is_ordinary_number(value->operands[0]) || is_ordinary_number(value->operands[1])) {
        return call(lanes.named(is_minimum ? "clamp_max" : "clamp_min"), operands);
      }
      return call(lanes.named(is_minimum ? "minimum" : "maximum"), operands);
    }
    default:
      internal_error("no vector code for " + to_string(value));
  }
}

Code VectorPrinter::vector_load(Expr value, const Lanes& lanes) {
  const Code source = address(value->buffer, value->index);
  // The rows of a block are padded to whole vectors.
  if (value->buffer->storage == Storage::kBlock) return call("load", {source});
  const Sym stride = *stride_along(value->index, lanes.axis);
  if (is_byte(value.dtype())) return call("load_bytes", with_count({source}, lanes));
  if (stride == 1) return call(lanes.named("load"), with_count({source}, lanes));
  return call(lanes.named("load_strided"), with_count({source, index(stride)}, lanes));
}

void VectorPrinter::store_lanes(const Store& store, const Lanes* lanes) {
  if (lanes == nullptr) {
    this->store(store);
    return;
  }
  store_with(store, [&] { scopes().add(store_statement(store, *lanes).text + ";"); });
}

Code VectorPrinter::store_statement(const Store& store, const Lanes& lanes) {
  const DType dtype = store.buffer->dtype;
  std::vector<Code> values;
  for (const Expr part : stored_parts(store.value, lanes.axis))
    values.push_back(dtype == DType::kInt32 ? integer_lanes(part, lanes) : vector(part, lanes));
  values.insert(values.begin(), address(store.buffer, store.offset));
  if (const Sym stride = *stride_along(store.offset, lanes.axis); stride != 1) {
    values.insert(values.begin() + 1, index(stride));
    return call(lanes.named("store_strided"), with_count(values, lanes));
  }
  const char* function = is_byte(dtype)      ? "store_bytes"
                         : is_half(dtype)    ? "store_halves"
                         : is_integer(dtype) ? "store_integers"
                         : is_complex(dtype) ? "store_complex"
                                             : "store";
  return call(lanes.named(function),
              store.buffer->storage == Storage::kBlock ? values : with_count(values, lanes));
}

Code VectorPrinter::integer_lanes(Expr value, const Lanes& lanes) {
  if (value->op == Op::kLoad)
    return call("load_integers", with_count({address(value->buffer, value->index)}, lanes));
  if (value->op == Op::kCast) return call("to_integers", {vector(value->operands[0], lanes)});
  return call("add_integers",
              {integer_lanes(value->operands[0], lanes), integer_lanes(value->operands[1], lanes)});
}

Code VectorPrinter::lane_by_lane(Expr value, const Lanes& lanes) {
  const std::string name = scopes().fresh_name("lanes");
  scopes().add(fmt::format("{} {}{{}};", lanes.type_of(value.dtype()), name));
  const Symbol lane = Symbol::axis(*lanes.axis->extent);
  const Expr element = substitute(value, {{lanes.axis, Sym(lanes.axis) + lane}});
  count_uses(element);
  Code end{lanes.named("kLanes")};
  if (lanes.count) end = call("ingot::min", {*lanes.count, end});
  loop(lane, {"lane"}, {"0"}, end, "", [&] {
    Code result = scalar(element);
    if (value.dtype() == DType::kBool) result = conditional(result, {"-1"}, {"0"});
    scopes().add(fmt::format("{}[{}] = {};", name, index(lane).text, result.text));
  });
  return {name};
}

}  // namespace ingot::compiler
