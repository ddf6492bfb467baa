// The vector forms of values and stores, over the types and functions of ingot/cpu/simd.
#include <fmt/format.h>

#include "codegen/cpu/body_printer.h"
#include "codegen/cpu/vectorization.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// Empty if the operation is not an operator of C++.
std::string_view sign_of(Op op) {
  switch (op) {
    case Op::kAdd:
      return "+";
    case Op::kSubtract:
      return "-";
    case Op::kMultiply:
      return "*";
    case Op::kDivide:
      return "/";
    case Op::kLess:
      return "<";
    case Op::kLessEqual:
      return "<=";
    case Op::kEqual:
      return "==";
    case Op::kAnd:
      return "&";
    case Op::kOr:
      return "|";
    case Op::kXor:
      return "^";
    default:
      return {};
  }
}

bool is_ordinary_number(Expr value) {
  return real_value(value) && *real_value(value) == *real_value(value);
}

std::vector<Code> with_count(std::vector<Code> arguments, const Lanes& lanes) {
  if (lanes.count) arguments.push_back(*lanes.count);
  return arguments;
}

}  // namespace

Code BodyPrinter::vector_operation(Expr value, const Lanes& lanes) {
  if (value->op == Op::kLoad) return vector_load(value, lanes);
  if (is_position(value, lanes.axis)) return infix({"iota()"}, "+", scalar(value));
  if (const std::optional<Sym> margin = margin_of(value)) {
    if (stride_along(*margin, lanes.axis) == Sym(-1)) return call("first_lanes", {index(*margin)});
    return prefix("~", call("first_lanes", {index(1 - *margin)}));
  }
  const std::string_view sign = sign_of(value->op);
  std::vector<Code> operands;
  for (const Expr operand : value->operands) {
    // C++ broadcasts a float that meets a vector in an operator.
    const bool stays_scalar = !sign.empty() && operand.dtype() == DType::kFloat32 &&
                              !contains(operand->symbols, lanes.axis);
    operands.push_back(print(operand, stays_scalar ? nullptr : &lanes));
  }
  if (!sign.empty()) return infix(operands[0], sign, operands[1]);
  switch (value->op) {
    case Op::kCast:
      if (value.dtype() == DType::kBool) return infix(operands[0], "!=", {"0.0F"});
      return call("select", {operands[0], {"broadcast(1.0F)"}, {"Vec{}"}});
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

Code BodyPrinter::vector_load(Expr value, const Lanes& lanes) {
  const Code source = address(value->buffer, value->index);
  // The rows of a block are padded to whole vectors.
  if (value->buffer->storage == Storage::kBlock) return call("load", {source});
  const Sym stride = *stride_along(value->index, lanes.axis);
  if (stride == 1) return call("load", with_count({source}, lanes));
  return call("load_strided", with_count({source, index(stride)}, lanes));
}

void BodyPrinter::vector_store(const Store& store, const Lanes& lanes) {
  const Code value = print(store.value, &lanes), target = address(store.buffer, store.offset);
  const Sym stride = *stride_along(store.offset, lanes.axis);
  const Code statement =
      stride == 1 ? call("store", with_count({target, value}, lanes))
                  : call("store_strided", with_count({target, index(stride), value}, lanes));
  scopes_.add(statement.text + ";");
}

Code BodyPrinter::lane_by_lane(Expr value, const Lanes& lanes) {
  const std::string name = scopes_.fresh_name("lanes");
  scopes_.add(fmt::format("{} {}{{}};", value_type(value.dtype(), true), name));
  const Symbol lane = Symbol::axis(*lanes.axis->extent);
  const Expr element = substitute(value, {{lanes.axis, Sym(lanes.axis) + lane}});
  count_uses(element);
  Code end{"kLanes"};
  if (lanes.count) end = call("ingot::min", {*lanes.count, end});
  loop(lane, {"lane"}, {{"0"}, end}, false, [&](const Lanes*) {
    Code result = scalar(element);
    if (value.dtype() == DType::kBool) result = conditional(result, {"-1"}, {"0"});
    scopes_.add(fmt::format("{}[{}] = {};", name, index(lane).text, result.text));
  });
  return {name};
}

}  // namespace ingot::compiler
