#include "codegen/cpu/vector_printer.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>

#include "codegen/cpu/vectorization.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

const char* vector_type(DType dtype) { return dtype == DType::kBool ? "Mask" : "Vec"; }

bool is_ordinary_number(Expr value) {
  return real_value(value) && *real_value(value) == *real_value(value);
}

Code converted(DType to, DType from, const Code& lanes) {
  if (to == DType::kBool) return infix(lanes, "!=", {"0.0F"});
  if (from == DType::kBool) return call("select", {lanes, {"broadcast(1.0F)"}, {"Vec{}"}});
  return is_byte(to) ? call(fmt::format("wrap<{}>", cpp_type(to)), {lanes}) : lanes;
}

/// Storing a byte converts to it anyway.
Expr value_to_store(Expr value, Symbol axis) {
  const bool narrows = value->op == Op::kCast && is_byte(value.dtype()) &&
                       value->operands[0].dtype() == DType::kFloat32;
  return narrows && contains(value->symbols, axis) ? value->operands[0] : value;
}

std::vector<Code> with_count(std::vector<Code> arguments, const Lanes& lanes) {
  if (lanes.count) arguments.push_back(*lanes.count);
  return arguments;
}

}  // namespace

VectorPrinter::Span VectorPrinter::span_of(Symbol axis) {
  return {{"0"}, index(*axis->extent), divide_exactly(*axis->extent, kPanelWidth).has_value()};
}

void VectorPrinter::loop_over(Symbol axis, const Names& names, const Span& span, bool is_vector,
                              const std::function<void(const Lanes*)>& body) {
  loop(axis, names, span.begin, span.end, is_vector ? "kLanes" : "", [&] {
    Lanes lanes{axis};
    if (!span.is_whole) lanes.count = infix(span.end, "-", index(axis));
    body(is_vector ? &lanes : nullptr);
  });
}

Code VectorPrinter::vector(Expr value, const Lanes& lanes) {
  if (!contains(value->symbols, lanes.axis)) {
    return call(value.dtype() == DType::kBool ? "broadcast_mask" : "broadcast", {scalar(value)});
  }
  const char* type = vector_type(value.dtype());
  return placed({value, lanes.axis}, type, [&] {
    if (!has_vector_form(value, lanes.axis)) return lane_by_lane(value, lanes);
    if (value->op == Op::kReduce) return vector_reduction(value, &lanes);
    if (value->op != Op::kBranch) return vector_operation(value, lanes);
    return branch_value(value, type, [&](Expr side) { return vector(side, lanes); });
  });
}

Code VectorPrinter::vector_operation(Expr value, const Lanes& lanes) {
  if (value->op == Op::kLoad) return vector_load(value, lanes);
  if (is_position(value, lanes.axis)) return infix({"iota()"}, "+", scalar(value));
  if (const std::optional<Sym> margin = margin_of(value)) {
    // The sides stay apart, since either may be as large as an integer can be.
    const Code left = scalar(value->operands[0]), right = scalar(value->operands[1]);
    const bool is_strict = value->op == Op::kLess;
    if (stride_along(*margin, lanes.axis) == Sym(-1))
      return call(is_strict ? "lanes_below" : "lanes_up_to", {left, right});
    return prefix("~", call(is_strict ? "lanes_up_to" : "lanes_below", {right, left}));
  }
  const std::string_view sign = infix_of(value->op);
  std::vector<Code> operands;
  for (const Expr operand : value->operands) {
    // C++ broadcasts a float that meets a vector in an operator.
    const bool stays_scalar = !sign.empty() && operand.dtype() == DType::kFloat32 &&
                              !contains(operand->symbols, lanes.axis);
    operands.push_back(stays_scalar ? scalar(operand) : vector(operand, lanes));
  }
  if (!sign.empty()) return infix(operands[0], sign, operands[1]);
  switch (value->op) {
    case Op::kCast:
      return converted(value.dtype(), value->operands[0].dtype(), operands[0]);
    case Op::kNegate:
      return prefix("-", operands[0]);
    case Op::kNot:
      return prefix("~", operands[0]);
    case Op::kFunction:
      return call(value->text, operands);
    case Op::kSelect:
      if (value.dtype() == DType::kBool) return conditional(operands[0], operands[1], operands[2]);
      return call("select", operands);
    case Op::kMinimum:
    case Op::kMaximum: {
      // A bound that cannot be NaN needs one instruction instead of three.
      const bool is_minimum = value->op == Op::kMinimum;
      if (is_ordinary_number(value->operands[0])) std::swap(operands[0], operands[1]);
      if (is_ordinary_number(value->operands[0]) || is_ordinary_number(value->operands[1])) {
        return call(is_minimum ? "clamp_max" : "clamp_min", operands);
      }
      return call(is_minimum ? "minimum" : "maximum", operands);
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
  if (stride == 1) return call("load", with_count({source}, lanes));
  return call("load_strided", with_count({source, index(stride)}, lanes));
}

void VectorPrinter::store_lanes(const Store& store, const Lanes* lanes) {
  if (lanes == nullptr) {
    this->store(store);
    return;
  }
  store_with(store, [&] {
    const Code value = vector(value_to_store(store.value, lanes->axis), *lanes);
    const Code target = address(store.buffer, store.offset);
    const char* function = is_byte(store.buffer->dtype) ? "store_bytes" : "store";
    const Sym stride = *stride_along(store.offset, lanes->axis);
    const Lanes stored = store.buffer->storage == Storage::kBlock ? Lanes{lanes->axis} : *lanes;
    const Code statement =
        stride == 1 ? call(function, with_count({target, value}, stored))
                    : call("store_strided", with_count({target, index(stride), value}, *lanes));
    scopes().add(statement.text + ";");
  });
}

Code VectorPrinter::lane_by_lane(Expr value, const Lanes& lanes) {
  const std::string name = scopes().fresh_name("lanes");
  scopes().add(fmt::format("{} {}{{}};", vector_type(value.dtype()), name));
  const Symbol lane = Symbol::axis(*lanes.axis->extent);
  const Expr element = substitute(value, {{lanes.axis, Sym(lanes.axis) + lane}});
  count_uses(element);
  Code end{"kLanes"};
  if (lanes.count) end = call("ingot::min", {*lanes.count, end});
  loop(lane, {"lane"}, {"0"}, end, "", [&] {
    Code result = scalar(element);
    if (value.dtype() == DType::kBool) result = conditional(result, {"-1"}, {"0"});
    scopes().add(fmt::format("{}[{}] = {};", name, index(lane).text, result.text));
  });
  return {name};
}

}  // namespace ingot::compiler
