#include "compiler/frontend/arguments.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/refuse.h"

namespace ingot::compiler {
namespace {

using SchemaKind = SchemaType::Kind;

/// No expression if a scalar is not allowed.
Expr convert_scalar(Expr value, SchemaKind kind) {
  switch (kind) {
    case SchemaKind::kInt:
    case SchemaKind::kSymInt:
      return integer(to_int(value));
    case SchemaKind::kFloat:
      return cast(DType::kFloat64, value);
    case SchemaKind::kBool:
      return to_bool(value);
    case SchemaKind::kScalar:
    case SchemaKind::kComplex:
    case SchemaKind::kOther:
      return value;
    default:
      return {};
  }
}

/// Whether a list of one number stands for that number in every spatial dimension. The `dim` of
/// `fft_fft2` is an int[2] as well, and does not.
bool is_per_dimension(const std::string& name) {
  return name == "kernel_size" || name == "stride" || name == "padding" || name == "dilation" ||
         name == "output_padding";
}

std::optional<Argument> convert_list(const Argument& value, const Parameter& parameter) {
  const SchemaType& type = parameter.type;
  std::vector<Expr> scalars;
  if (const auto* tensors = std::get_if<std::vector<Value*>>(&value)) {
    if (type.kind == SchemaKind::kTensor) return value;
    if (!tensors->empty()) return std::nullopt;
  } else if (const auto* given = std::get_if<std::vector<Expr>>(&value)) {
    scalars = *given;
    if (scalars.size() == 1 && type.list_size > 1 && is_per_dimension(parameter.name)) {
      scalars.assign(type.list_size, given->front());
    }
  } else if (const auto* scalar = std::get_if<Expr>(&value)) {
    scalars.assign(std::max(type.list_size, 1), *scalar);
  } else {
    return std::nullopt;
  }
  if (type.kind == SchemaKind::kTensor) {
    return scalars.empty() ? std::optional<Argument>(std::vector<Value*>()) : std::nullopt;
  }
  for (Expr& scalar : scalars) {
    scalar = convert_scalar(scalar, type.kind);
    if (!scalar) return std::nullopt;
  }
  return scalars;
}

bool can_hold(SchemaKind kind, const Argument& value) {
  switch (kind) {
    case SchemaKind::kTensor:
      return std::holds_alternative<Value*>(value);
    case SchemaKind::kString:
      return std::holds_alternative<std::string>(value);
    case SchemaKind::kDType:
      return std::holds_alternative<DType>(value);
    case SchemaKind::kLayout:
    case SchemaKind::kMemoryFormat:
    case SchemaKind::kDevice:
      return std::holds_alternative<Option>(value);
    default:
      return kind == SchemaKind::kOther;
  }
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Whether PyTorch would have taken `value`, which is None or a number, for a tensor.
bool may_stand_for_tensor(const Argument& value, std::string_view op, const Parameter& parameter) {
  if (parameter.name == "self" && parameter.is_written) return false;
  if (!op.starts_with("aten.")) return parameter.type.is_optional || parameter.name != "input";
  // An undefined tensor is recorded as None, whether or not the schema allows for it.
  if (std::holds_alternative<std::monostate>(value)) {
    return parameter.type.is_optional ||
           !is_among(parameter.name, {"self", "input", "other", "src", "condition", "mat1", "mat2",
                                      "batch1", "batch2", "query", "key", "value"});
  }
  std::string_view name = op.substr(0, op.rfind('.')).substr(op.find('.') + 1);
  if (name.ends_with('_')) name.remove_suffix(1);
  return is_among(name, {"add", "sub", "subtract", "mul", "multiply", "div", "divide",
                         "true_divide", "floor_divide", "to", "_to_copy", "copy", "_conj"});
}

std::optional<Argument> convert(const Argument& value, std::string_view op,
                                const Parameter& parameter) {
  const SchemaType& type = parameter.type;
  if (type.kind == SchemaKind::kTensor && !type.is_list) {
    const bool is_stand_in =
        std::holds_alternative<std::monostate>(value) || std::holds_alternative<Expr>(value);
    const bool fits =
        is_stand_in ? may_stand_for_tensor(value, op, parameter) : can_hold(type.kind, value);
    return fits ? std::optional(value) : std::nullopt;
  }
  if (std::holds_alternative<std::monostate>(value)) {
    return type.is_optional || type.kind == SchemaKind::kOther ? std::optional(value)
                                                               : std::nullopt;
  }
  if (type.is_list) return convert_list(value, parameter);
  if (type.kind == SchemaKind::kDevice) return Option{Option::Kind::kDevice};
  if (const auto* scalar = std::get_if<Expr>(&value)) {
    const Expr converted = convert_scalar(*scalar, type.kind);
    return converted ? std::optional<Argument>(converted) : std::nullopt;
  }
  return can_hold(type.kind, value) ? std::optional(value) : std::nullopt;
}

}  // namespace

const Parameter* parameter_for(const Schema& schema, const std::string& name,
                               std::size_t position) {
  if (name.empty()) {
    return position < schema.parameters.size() ? &schema.parameters[position] : nullptr;
  }
  const auto found = std::ranges::find(schema.parameters, name, &Parameter::name);
  return found == schema.parameters.end() ? nullptr : &*found;
}

std::vector<NamedArgument> bind_arguments(const Schema& schema, std::vector<NamedArgument> given) {
  std::vector<std::optional<Argument>> values;
  for (const Parameter& parameter : schema.parameters) values.push_back(parameter.default_value);
  for (std::size_t position = 0; position < given.size(); ++position) {
    auto& [name, value] = given[position];
    const Parameter* parameter = parameter_for(schema, name, position);
    if (parameter == nullptr) {
      refuse("this libtorch has no argument `{}` in {}; the archive needs a newer one", name,
             schema.text);
    }
    values[parameter - schema.parameters.data()] = std::move(value);
  }

  std::vector<NamedArgument> bound;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    std::optional<Argument> value =
        values[i] ? convert(*values[i], schema.op, parameter) : std::nullopt;
    if (!value) refuse("`{}` is missing or has the wrong type in {}", parameter.name, schema.text);
    bound.push_back({parameter.name, std::move(*value)});
  }
  return bound;
}

}  // namespace ingot::compiler
