// Turns the names of modules into precisions for stored tensors, which folding and merging respect.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compiler/ir/error.h"
#include "compiler/ir/precision.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/constants.h"
#include "compiler/passes/graph/precision_passes.h"

namespace ingot::compiler {
namespace {

using Tensors = std::set<const Value*>;

/// Every module and stored tensor by name, with the stored tensors that it holds or uses.
using Modules = std::map<std::string, Tensors>;

/// Adds them to the module and to those around it.
void add_to(Modules& modules, std::string name, const std::vector<const Value*>& tensors) {
  while (!name.empty()) {
    modules[name].insert(tensors.begin(), tensors.end());
    const std::size_t dot = name.rfind('.');
    name.resize(dot == std::string::npos ? 0 : dot);
  }
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Users leave out the first parts of a name as often as they misspell one.
std::vector<std::string> similar_names(const Modules& modules, std::string_view pattern) {
  constexpr std::size_t kNamesShown = 3;
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const auto& [name, tensors] : modules) {
    if (tensors.empty() || name.ends_with(".weight") || name.ends_with(".bias")) continue;
    std::size_t distance = edit_distance(pattern, name);
    for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1))
      distance = std::min(distance, edit_distance(pattern, name.substr(dot + 1)));
    ranked.emplace_back(distance, name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> names;
  for (std::size_t k = 0; k < std::min(ranked.size(), kNamesShown); ++k)
    names.push_back(ranked[k].second);
  return names;
}

Tensors tensors_matching(const Modules& modules, const std::string& pattern) {
  Tensors matched;
  bool is_known = false;
  for (const auto& [name, tensors] : modules) {
    if (name != pattern && fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) != 0) continue;
    is_known = true;
    matched.insert(tensors.begin(), tensors.end());
  }
  if (is_known) return matched;
  const std::vector<std::string> similar = similar_names(modules, pattern);
  throw UserError(fmt::format(
      "--keep {:?} matches no module or parameter{}", pattern,
      similar.empty() ? "" : fmt::format("; the nearest are {:?}", fmt::join(similar, ", "))));
}

std::pair<std::string, Precision> split_choice(const std::string& choice) {
  const std::size_t mark = choice.rfind('=');
  if (mark == std::string::npos) return {choice, Precision::kFloat32};
  const auto found = precisions_by_name().find(choice.substr(mark + 1));
  if (found == precisions_by_name().end()) {
    throw UserError(
        fmt::format("--keep {:?}: the precision must be fp32, fp16, bf16, int8 or int4", choice));
  }
  return {choice.substr(0, mark), found->second};
}

bool holds_nibbles(const StoredTensor& tensor) {
  const TensorType& type = tensor.value->type;
  const int shift = type.dtype == DType::kInt8 ? 8 : 0;
  return is_byte(type.dtype) && type.shape.size() > 1 &&
         std::ranges::all_of(tensor.storage, [&](std::byte byte) {
           return (std::to_integer<int>(byte) + shift) % 256 < 16;
         });
}

}  // namespace

PrecisionPolicy choose_precisions(const Model& model, Precision precision,
                                  const std::vector<std::string>& kept) {
  Modules modules;
  Tensors looked_up, multiplied;
  for (const StoredTensor& tensor : model.tensors)
    add_to(modules, tensor.value->name,
           {model.twins.contains(tensor.value) ? model.twins.at(tensor.value) : tensor.value});
  for (const Method& method : model.methods) {
    const Constants constants = find_constants(model, method);
    for_each_node(method.graph, [&](const Node& node) {
      add_to(modules, node.origin.module, {});
      for (const Value* operand : operands_of(node)) {
        if (!constants.contains(operand)) continue;
        const std::vector<const Value*> sources = stored_sources(*operand);
        add_to(modules, node.origin.module, sources);
        if (is_aten(node, {"embedding"})) looked_up.insert(sources.begin(), sources.end());
        if (has_trait(node, kProduct)) multiplied.insert(sources.begin(), sources.end());
      }
    });
  }

  PrecisionPolicy policy{precision};
  for (const StoredTensor& tensor : model.tensors) {
    if (holds_nibbles(tensor)) policy.nibble_tensors.insert(tensor.value);
  }
  for (const Value* table : looked_up) {
    if (multiplied.contains(table)) policy.tied_tables.insert(table);
  }
  for (const std::string& choice : kept) {
    const auto [pattern, exception] = split_choice(choice);
    for (const Value* tensor : tensors_matching(modules, pattern))
      policy.exceptions[tensor] = exception;
  }
  return policy;
}

}  // namespace ingot::compiler
