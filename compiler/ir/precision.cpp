#include "compiler/ir/precision.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

void add_ancestry(const Value& value, std::vector<const Value*>& ancestry) {
  if (std::ranges::count(ancestry, &value) > 0) return;
  ancestry.push_back(&value);
  if (value.producer == nullptr) return;
  for (const Value* operand : operands_of(*value.producer)) add_ancestry(*operand, ancestry);
}

/// The value, and all that it is computed from.
std::vector<const Value*> ancestry_of(const Value& value) {
  std::vector<const Value*> ancestry;
  add_ancestry(value, ancestry);
  return ancestry;
}

/// "fc" for "fc.weight". A tensor with a name of its own, as in "attention.in_proj_weight", keeps
/// it.
std::string layer_of(const Value& tensor) {
  constexpr std::string_view kSuffix = ".weight";
  std::string name = tensor.name.substr(0, tensor.name.find(".parametrizations."));
  // The parts of a tensor subclass, such as "fc.weight.scale", are one layer's.
  if (const std::size_t dot = name.rfind('.');
      name.substr(0, dot).ends_with(kSuffix) && !name.ends_with(kSuffix))
    name.resize(dot);
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

}  // namespace

const std::map<std::string, Precision>& precisions_by_name() {
  static const std::map<std::string, Precision> kPrecisions = {
      {"archive", Precision::kArchive}, {"fp32", Precision::kFloat32},
      {"fp16", Precision::kFloat16},    {"bf16", Precision::kBFloat16},
      {"int8", Precision::kInt8},       {"int4", Precision::kInt4}};
  return kPrecisions;
}

std::string_view name_of(Precision precision) {
  for (const auto& [name, each] : precisions_by_name()) {
    if (each == precision) return name;
  }
  return "static-int8";
}

NarrowType narrow_type(Precision precision) {
  invariant(is_narrow(precision), "the precision is not narrow");
  if (precision == Precision::kFloat16) return NarrowType::kFloat16;
  if (precision == Precision::kBFloat16) return NarrowType::kBFloat16;
  return precision == Precision::kInt4 ? NarrowType::kInt4 : NarrowType::kInt8;
}

std::vector<const Value*> stored_sources(const Value& weight) {
  std::vector<const Value*> sources = ancestry_of(weight);
  std::erase_if(sources, [](const Value* value) { return value->producer != nullptr; });
  return sources;
}

Precision precision_of(const PrecisionPolicy& policy, const Value& weight) {
  std::optional<Precision> widest;
  for (const Value* value : ancestry_of(weight)) {
    const auto found = policy.exceptions.find(value);
    if (found != policy.exceptions.end())
      widest = std::min(widest.value_or(found->second), found->second);
  }
  return widest.value_or(policy.precision);
}

std::vector<std::string> layer_names(const Origin& origin, const Value& weight) {
  std::vector<const Value*> tensors = stored_sources(weight);
  // Those of a folded batch norm are vectors.
  const auto is_vector = [](const Value* tensor) { return tensor->type.shape.size() < 2; };
  if (!std::ranges::all_of(tensors, is_vector)) std::erase_if(tensors, is_vector);
  // A tied weight has the name of just one of its modules.
  if (tensors.size() == 1 && !origin.module.empty() &&
      !tensors[0]->name.starts_with(origin.module + ".")) {
    return {origin.module};
  }
  std::vector<std::string> names;
  for (const Value* tensor : tensors) {
    if (std::ranges::count(names, layer_of(*tensor)) == 0) names.push_back(layer_of(*tensor));
  }
  return names;
}

}  // namespace ingot::compiler
