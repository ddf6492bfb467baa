// Translates the dispatcher's schemas into plain structs.
#include "compiler/aten/schema.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "compiler/aten/affine_quantization.h"
#include "compiler/aten/boxing.h"
#include "compiler/aten/quantization.h"
#include "compiler/ir/context.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

using Kind = SchemaType::Kind;

Kind kind_of(const c10::Type& type) {
  switch (type.kind()) {
    case c10::TypeKind::TensorType:
      return Kind::kTensor;
    case c10::TypeKind::NumberType:
      return Kind::kScalar;
    case c10::TypeKind::IntType:
      return Kind::kInt;
    case c10::TypeKind::SymIntType:
      return Kind::kSymInt;
    case c10::TypeKind::FloatType:
    case c10::TypeKind::SymFloatType:
      return Kind::kFloat;
    case c10::TypeKind::BoolType:
    case c10::TypeKind::SymBoolType:
      return Kind::kBool;
    case c10::TypeKind::ComplexType:
      return Kind::kComplex;
    case c10::TypeKind::StringType:
      return Kind::kString;
    case c10::TypeKind::ScalarTypeType:
      return Kind::kDType;
    case c10::TypeKind::LayoutType:
      return Kind::kLayout;
    case c10::TypeKind::MemoryFormatType:
      return Kind::kMemoryFormat;
    case c10::TypeKind::DeviceObjType:
      return Kind::kDevice;
    case c10::TypeKind::GeneratorType:
      return Kind::kGenerator;
    default:
      return Kind::kOther;
  }
}

/// Steps into the element type if `type` is of the given kind.
bool unwrap(c10::TypePtr& type, c10::TypeKind kind) {
  if (type->kind() != kind) return false;
  type = type->containedType(0);
  return true;
}

SchemaType type_of(const c10::Argument& argument) {
  // type() shows SymInt, ScalarType and the other enumerations as int.
  c10::TypePtr type = argument.real_type();
  SchemaType result;
  result.is_optional = unwrap(type, c10::TypeKind::OptionalType);
  result.is_list = unwrap(type, c10::TypeKind::ListType);
  result.has_optional_elements = unwrap(type, c10::TypeKind::OptionalType);
  result.kind = kind_of(*type);
  result.list_size = argument.N().value_or(0);
  return result;
}

std::string alias_set_of(const c10::AliasInfo* info) {
  if (info == nullptr) return {};
  // `Tensor(a)[]` has its set on the elements.
  if (!info->containedTypes().empty()) return alias_set_of(&info->containedTypes().front());
  if (info->beforeSets().empty()) return {};
  return info->beforeSets().begin()->toUnqualString();
}

bool is_written(const c10::AliasInfo* info) {
  if (info == nullptr) return false;
  return info->isWrite() ||
         std::ranges::any_of(info->containedTypes(), [](auto& inner) { return inner.isWrite(); });
}

Schema translate(std::string_view op, const c10::OperatorHandle& handle) {
  Schema schema{.op = std::string(op),
                .is_random = handle.hasTag(at::Tag::nondeterministic_seeded),
                .is_inplace_view = handle.hasTag(at::Tag::inplace_view),
                .text = c10::toString(handle.schema())};
  for (const c10::Argument& argument : handle.schema().arguments()) {
    Parameter parameter{.name = argument.name(),
                        .type = type_of(argument),
                        .is_keyword_only = argument.kwarg_only(),
                        .is_written = is_written(argument.alias_info()),
                        .alias_set = alias_set_of(argument.alias_info())};
    if (const auto& value = argument.default_value()) {
      parameter.default_value = argument_of(*value, parameter.type.kind);
    }
    schema.parameters.push_back(std::move(parameter));
  }
  for (const c10::Argument& result : handle.schema().returns()) {
    schema.returns.push_back(
        {type_of(result), is_written(result.alias_info()), alias_set_of(result.alias_info())});
  }
  return schema;
}

/// "aten::add" for "aten.add".
std::string qualified(std::string_view name) {
  std::string result(name);
  if (const auto dot = result.find('.'); dot != std::string::npos) result.replace(dot, 1, "::");
  return result;
}

}  // namespace

std::optional<c10::OperatorHandle> find_operator(std::string_view op) {
  const auto dot = op.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  if (is_quantization_operator(op)) define_quantization_operators();
  if (op.starts_with("torchao.")) define_affine_operators();
  const std::string_view overload = op.substr(dot + 1);
  return c10::Dispatcher::singleton().findSchema(
      {qualified(op.substr(0, dot)), std::string(overload == "default" ? "" : overload)});
}

const Schema* find_schema(std::string_view op) {
  struct Schemas : std::map<std::string, Schema, std::less<>> {};
  auto& translated = CompilerContext::state<Schemas>();
  if (const auto found = translated.find(op); found != translated.end()) return &found->second;

  const auto handle = find_operator(op);
  if (!handle) return nullptr;
  return &translated.emplace(op, translate(op, *handle)).first->second;
}

std::vector<const Schema*> overloads_of(std::string_view name) {
  const std::string wanted = qualified(name);
  std::vector<const Schema*> overloads;
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    if (op.name != wanted) continue;
    const std::string overload = op.overload_name.empty() ? "default" : op.overload_name;
    if (const Schema* schema = find_schema(std::string(name) + "." + overload)) {
      overloads.push_back(schema);
    }
  }
  std::ranges::sort(overloads, {}, &Schema::op);
  return overloads;
}

std::vector<NamedArgument> with_defaults(const std::string& op, std::vector<NamedArgument> given) {
  const Schema* schema = find_schema(op);
  if (schema == nullptr) internal_error("libtorch has no " + op);
  std::vector<NamedArgument> arguments;
  std::size_t matched = 0;
  for (const Parameter& parameter : schema->parameters) {
    const auto found = std::ranges::find(given, parameter.name, &NamedArgument::name);
    if (found != given.end()) {
      arguments.push_back({parameter.name, std::move(found->value)});
      ++matched;
    } else {
      if (!parameter.default_value) internal_error(op + " needs " + parameter.name);
      arguments.push_back({parameter.name, *parameter.default_value});
    }
  }
  if (matched != given.size()) internal_error(op + " was given an argument that it does not take");
  return arguments;
}

void load_operator_library(const std::filesystem::path& path) {
  // A bare file name would be looked for on the system's library path instead.
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW) == nullptr) {
    throw UserError(std::string("cannot load the operator library: ") + dlerror());
  }
}

}  // namespace ingot::compiler
