#include "compiler/driver/user_kernels/types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "codegen/text/scalar_printer.h"
#include "compiler/driver/user_kernels/uses.h"

namespace ingot::compiler {
namespace {

using Kind = KernelType::Kind;

std::string spell_rank(const KernelType& type, const std::vector<std::string>& template_arguments) {
  if (type.rank_parameter == KernelType::kFixed) return std::to_string(type.rank);
  const std::string& base = template_arguments[type.rank_parameter];
  if (type.rank == 0) return base;
  return fmt::format("{} {} {}", base, type.rank > 0 ? '+' : '-', std::abs(type.rank));
}

/// A list if one type suits all the items, and otherwise a tuple.
KernelType list_type(const std::vector<Argument>& items, bool is_written) {
  KernelType tuple{Kind::kTuple};
  for (const Argument& item : items) tuple.items.push_back(natural_type(item, is_written));
  std::vector<KernelType> present = tuple.items;
  const bool has_none = std::erase_if(present, [](auto& t) { return t.kind == Kind::kNone; }) > 0;
  KernelType common = present.empty() ? KernelType{Kind::kNumber, DType::kInt64} : present[0];
  for (const KernelType& type : present) {
    if (type.kind == Kind::kNumber) {
      common.dtype = promote(common.dtype, type.dtype);
    } else if (spell(type) != spell(common)) {
      return tuple;
    }
  }
  if (has_none) common = {.kind = Kind::kOptional, .items = {common}};
  return {.kind = Kind::kList, .items = {common}};
}

}  // namespace

std::string spell(const KernelType& type, const std::vector<std::string>& template_arguments) {
  // In the order of Kind. The fields are the type of an element, the rank and the items.
  constexpr std::array<std::string_view, 11> kPatterns = {"ingot::View<const {0}, {1}>",
                                                          "ingot::View<{0}, {1}>",
                                                          "ingot::Output<{0}, {1}>",
                                                          "ingot::DynamicOutput<{0}, {1}>",
                                                          "{0}",
                                                          "std::string_view",
                                                          "const char*",
                                                          "std::nullopt_t",
                                                          "std::optional<{2}>",
                                                          "ingot::List<{2}>",
                                                          "std::tuple<{2}>"};
  const std::string_view element = type.dtype_parameter == KernelType::kFixed
                                       ? cpp_type(type.dtype)
                                       : std::string_view(template_arguments[type.dtype_parameter]);
  std::vector<std::string> items;
  for (const KernelType& item : type.items) items.push_back(spell(item, template_arguments));
  return fmt::format(fmt::runtime(kPatterns[static_cast<int>(type.kind)]), element,
                     spell_rank(type, template_arguments), fmt::join(items, ", "));
}

KernelType tensor_type(Kind kind, const TensorType& type) {
  return {kind, type.dtype, static_cast<int>(type.shape.size())};
}

KernelType natural_type(const Argument& value, bool is_written) {
  if (const auto* tensor = std::get_if<Value*>(&value)) {
    return tensor_type(is_written ? Kind::kMutableView : Kind::kView, (*tensor)->type);
  }
  if (const auto* number = std::get_if<Expr>(&value)) return {Kind::kNumber, number->dtype()};
  if (const auto items = items_of(value)) return list_type(*items, is_written);
  return {std::holds_alternative<std::monostate>(value) ? Kind::kNone : Kind::kStringView};
}

}  // namespace ingot::compiler
