// Boxes arguments for the dispatcher, and unboxes what it returns.
#include "compiler/aten/boxing.h"

#include <ATen/ScalarOps.h>

#include <ATen/EmptyTensor.h>
#include <ATen/ops/full.h>
#include <algorithm>
#include <array>

#include "compiler/aten/symbolic.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

using Kind = SchemaType::Kind;
using TypePair = std::pair<DType, c10::ScalarType>;

constexpr auto kTypes = std::to_array<TypePair>({
    {DType::kBool, c10::kBool},
    {DType::kUInt8, c10::kByte},
    {DType::kInt8, c10::kChar},
    {DType::kInt16, c10::kShort},
    {DType::kInt32, c10::kInt},
    {DType::kInt64, c10::kLong},
    {DType::kUInt16, c10::kUInt16},
    {DType::kUInt32, c10::kUInt32},
    {DType::kUInt64, c10::kUInt64},
    {DType::kFloat16, c10::kHalf},
    {DType::kBFloat16, c10::kBFloat16},
    {DType::kFloat32, c10::kFloat},
    {DType::kFloat64, c10::kDouble},
    {DType::kComplex64, c10::kComplexFloat},
    {DType::kComplex128, c10::kComplexDouble},
});

c10::IValue box_number(const c10::Scalar& number, Kind kind) {
  switch (kind) {
    case Kind::kTensor:
      if (number.isSymbolic()) throw NeedsNumber();
      return at::native::wrapped_scalar_tensor(number);
    case Kind::kInt:
      return number.toLong();
    case Kind::kSymInt:
      return number.toSymInt();
    case Kind::kFloat:
      return number.toDouble();
    case Kind::kBool:
      return number.toBool();
    case Kind::kComplex:
      return number.toComplexDouble();
    default:
      return number;
  }
}

c10::TypePtr element_type(const SchemaType& type) {
  switch (type.kind) {
    case Kind::kTensor:
      if (type.has_optional_elements) return c10::OptionalType::ofTensor();
      return c10::TensorType::get();
    case Kind::kFloat:
      return c10::FloatType::get();
    case Kind::kBool:
      return c10::BoolType::get();
    case Kind::kScalar:
      return c10::NumberType::get();
    default:
      return c10::IntType::get();
  }
}

struct Boxer {
  const Parameter& parameter;
  const Operands& operands;

  c10::IValue operator()(std::monostate) const { return {}; }
  c10::IValue operator()(const std::string& text) const { return text; }
  c10::IValue operator()(DType dtype) const { return scalar_type_of(dtype); }
  c10::IValue operator()(const Graph*) const { internal_error("libtorch takes no regions"); }

  c10::IValue operator()(Option option) const {
    if (option.kind == Option::Kind::kDevice) return c10::Device(c10::kCPU);
    return std::int64_t{option.number};
  }

  c10::IValue operator()(const Value* value) const { return element(value); }

  c10::IValue operator()(Expr scalar) const {
    if (!parameter.type.is_list) return element(scalar);
    // `int[2]` may be given as one number.
    return (*this)(std::vector<Expr>(std::max(parameter.type.list_size, 1), scalar));
  }

  template <typename Element>
  c10::IValue operator()(const std::vector<Element>& elements) const {
    std::vector<c10::IValue> boxed;
    for (const Element& each : elements) boxed.push_back(element(each));
    const bool is_symbolic = std::ranges::any_of(boxed, [](auto& each) { return each.isSymInt(); });
    c10::impl::GenericList list(is_symbolic ? c10::SymIntType::get()
                                            : element_type(parameter.type));
    for (c10::IValue& each : boxed) list.push_back(std::move(each));
    return list;
  }

  c10::IValue element(const Value* value) const {
    return value != nullptr ? c10::IValue(operands.tensor(*value, parameter)) : c10::IValue();
  }

  c10::IValue element(Expr scalar) const {
    const Expr value = operands.scalar(scalar);
    return box_number(value->op == Op::kConstant ? number_of(value) : symbolic_scalar(value),
                      parameter.type.kind);
  }
};

}  // namespace

c10::ScalarType scalar_type_of(DType dtype) {
  return std::ranges::find(kTypes, dtype, &TypePair::first)->second;
}

std::optional<DType> dtype_of(c10::ScalarType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypePair::second);
  if (found == kTypes.end()) return std::nullopt;
  return found->first;
}

at::Tensor filled_tensor(DType dtype, at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::int64_t offset, int fill) {
  const auto elements = std::int64_t(at::detail::computeStorageNbytes(sizes, strides, 1, offset));
  return at::full({elements}, fill, scalar_type_of(dtype)).as_strided(sizes, strides, offset);
}

c10::Scalar number_of(Expr value) {
  invariant(value->op == Op::kConstant, "a scalar has no value yet");
  if (value.dtype() == DType::kBool) return value->integer != 0;
  if (is_integer(value.dtype())) return value->integer;
  if (is_complex(value.dtype())) return c10::complex<double>(value->real, value->imaginary);
  return value->real;
}

std::optional<Expr> scalar_of(const c10::IValue& value) {
  if (value.isSymInt() || value.isSymFloat() || value.isSymBool())
    return expression_of(value.toScalar());
  if (value.isBool()) return boolean(value.toBool());
  if (value.isInt()) return integer(value.toInt());
  if (value.isDouble()) return constant(DType::kFloat64, value.toDouble());
  if (!value.isComplexDouble()) return std::nullopt;
  const auto number = value.toComplexDouble();
  return complex_constant(DType::kComplex128, number.real(), number.imag());
}

std::optional<Argument> argument_of(const c10::IValue& value, Kind kind) {
  if (value.isNone()) return Argument();
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return Option{Option::Kind::kDevice};
  if (value.isList()) {
    std::vector<Expr> elements;
    for (const c10::IValue& element : value.toListRef()) {
      const std::optional<Expr> scalar = scalar_of(element);
      if (!scalar) return std::nullopt;
      elements.push_back(*scalar);
    }
    return elements;
  }
  switch (kind) {
    case Kind::kDType:
      return dtype_of(value.toScalarType());
    case Kind::kLayout:
      return Option{Option::Kind::kLayout, static_cast<int>(value.toInt())};
    case Kind::kMemoryFormat:
      return Option{Option::Kind::kMemoryFormat, static_cast<int>(value.toInt())};
    default:
      return scalar_of(value);
  }
}

c10::Stack box_arguments(const Node& node, const Schema& schema, const Operands& operands) {
  c10::Stack stack;
  for (const Parameter& parameter : schema.parameters) {
    const Argument* argument = node.find(parameter.name);
    if (argument == nullptr) internal_error(node.op + " lacks " + parameter.name);
    stack.push_back(std::visit(Boxer{parameter, operands}, *argument));
  }
  return stack;
}

std::vector<c10::IValue> flatten(const c10::Stack& results) {
  std::vector<c10::IValue> flat;
  const auto add = [&flat](const c10::IValue& value) {
    flat.push_back(value.isTensor() && !value.toTensor().defined() ? c10::IValue() : value);
  };
  for (const c10::IValue& result : results) {
    if (result.isList()) {
      std::ranges::for_each(result.toListRef(), add);
    } else {
      add(result);
    }
  }
  return flat;
}

std::string cause_of(const std::exception& error) {
  const auto* from_libtorch = dynamic_cast<const c10::Error*>(&error);
  const std::string text = from_libtorch != nullptr ? from_libtorch->msg() : error.what();
  return text.substr(0, text.find('\n'));
}

}  // namespace ingot::compiler
