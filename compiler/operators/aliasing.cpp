// Alias analysis: the schemas' annotations, corrected where they say too much or too little.
#include "compiler/operators/aliasing.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "compiler/operators/node_queries.h"
#include "compiler/operators/pure_overload.h"

namespace ingot::compiler {
namespace {

/// The value that tracing saw. Like tracing, it takes no symbolic size to be 0 or 1.
std::int64_t traced(Sym value) {
  const auto at_least_two = [](Symbol symbol) { return std::max<std::int64_t>(symbol->hint, 2); };
  return replace_symbols(value, at_least_two).hint();
}

struct Dimension {
  std::int64_t size, stride;
  bool operator==(const Dimension&) const = default;
};

/// Without the dimensions of size 1, whose strides mean nothing.
std::vector<Dimension> layout_of(const Value& value) {
  std::vector<Dimension> layout;
  for (std::size_t dim = 0; dim < value.type.shape.size(); ++dim) {
    const Sym size = value.type.shape[dim];
    if (size != 1) layout.push_back({traced(size), traced(value.strides[dim])});
  }
  return layout;
}

/// The sizes of the runs of dimensions that a single stride walks through.
std::vector<Dimension> coalesced(const Value& value) {
  std::vector<Dimension> runs;
  for (const Dimension dim : layout_of(value)) {
    if (!runs.empty() && runs.back().stride == dim.size * dim.stride) {
      runs.back() = {runs.back().size * dim.size, dim.stride};
    } else {
      runs.push_back(dim);
    }
  }
  return runs;
}

bool is_contiguous(const Value& value) {
  const std::vector<Dimension> runs = coalesced(value);
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

/// `reshape` makes a view just when no new dimension straddles two runs of the source.
bool can_view(const Value& source, const Shape& shape) {
  auto next = shape.begin();
  for (const Dimension run : coalesced(source)) {
    std::int64_t covered = 1;
    while (covered < run.size && next != shape.end()) covered *= traced(*next++);
    if (covered != run.size) return false;
  }
  return true;
}

/// Whether an einsum of one operand sums over nothing, and so only permutes or takes diagonals.
bool only_rearranges(const std::string& equation) {
  const std::size_t arrow = equation.find("->");
  const std::string input = equation.substr(0, arrow);
  return std::ranges::all_of(input, [&](char label) {
    if (label == ' ') return true;
    if (arrow != std::string::npos) return equation.find(label, arrow) != std::string::npos;
    return label == '.' || std::ranges::count(input, label) == 1;
  });
}

/// Composite operators that return views of a list of operands, and do not say so.
std::optional<Alias> alias_into_list(const Node& node, std::size_t result) {
  const std::vector<Value*> operands = operands_of(node);
  if (operands.size() != node.results.size()) return std::nullopt;
  if (is_aten(node, {"einsum"}) &&
      !only_rearranges(std::get<std::string>(*node.find("equation")))) {
    return std::nullopt;
  }
  return Alias{Alias::Kind::kStrided, operands[result]};
}

bool asks_for_channels_last(const Node& node) {
  constexpr int kChannelsLast = 2;  // Its form for three dimensions is next, and last.
  const auto* format = std::get_if<Option>(node.find("memory_format"));
  return format != nullptr && format->number >= kChannelsLast;
}

/// Whether an operator that either returns its operand or copies it does the former.
bool returns_operand(const Node& node, const Value& source, const Value& result) {
  if (source.type != result.type) return false;
  if (!has_trait(node, kViewOrCopy)) return true;
  if (is_true(scalar_argument(node, "copy"))) return false;
  if (is_aten(node, {"to"}) && asks_for_channels_last(node)) {
    // This looks at the strides of sizes of 1 too, and doubts a tensor that has only a batch.
    const Shape& shape = source.type.shape;
    if (std::ranges::all_of(shape | std::views::drop(1), [](Sym size) { return size == 1; }))
      return false;
    return std::ranges::equal(source.strides, result.strides, {}, traced, traced);
  }
  // Any other copy is made to change the order of the elements.
  return layout_of(source) == layout_of(result);
}

}  // namespace

Expr when_copy_is_view(const Node& node) {
  if (!has_trait(node, kViewOrCopy)) return boolean(false);
  const Value &source = *first_operand(node), &result = *node.results[0];
  const Shape& sizes = source.type.shape;
  if (alias_of(node, 0) || source.type.dtype != result.type.dtype ||
      is_true(scalar_argument(node, "copy")))
    return boolean(false);

  Expr is_view = less(0, element_count(sizes));  // Nothing can be written to an empty one.
  if (is_aten(node, {"to"})) {
    // It asks which format the strides suggest. Channels-last loses only where nothing tells the
    // two apart.
    if (sizes.empty() || element_count(sizes) == sizes[0] ||
        result.strides != row_major_strides(sizes))
      return boolean(false);
    return is_view & equal(element_count(sizes), sizes[0]);
  }
  if (is_aten(node, {"contiguous", "ravel"})) {
    const Shape strides = is_aten(node, {"ravel"}) ? row_major_strides(sizes) : result.strides;
    for (std::size_t dim = 0; dim < sizes.size(); ++dim)
      is_view = is_view & (equal(sizes[dim], 1) | equal(source.strides[dim], strides[dim]));
    return is_view;
  }
  // Where one stride does not lead from a dimension to the next, the new shape must have a border.
  Sym before = 1;
  for (std::size_t outer = 0; outer < sizes.size(); ++outer) {
    before *= sizes[outer];
    Expr is_harmless = equal(sizes[outer], 1);
    Sym new_before = 1;
    for (const Sym size : result.type.shape)
      is_harmless = is_harmless | equal(before, new_before *= size);
    for (std::size_t inner = outer + 1; inner < sizes.size(); ++inner) {
      const Expr is_single = equal(sizes[inner], 1);
      is_view = is_view & (is_harmless | is_single |
                           equal(source.strides[outer], sizes[inner] * source.strides[inner]));
      is_harmless = is_harmless | ~is_single;
    }
  }
  return is_view;
}

Value* annotated_source(const Node& node, std::size_t result) {
  const Schema* schema = find_schema(node.op);
  if (schema == nullptr) return nullptr;
  const std::size_t returned = schema->returns.size() == 1 ? 0 : result;
  if (returned >= schema->returns.size()) return nullptr;
  const std::string& set = schema->returns[returned].alias_set;
  const auto parameter = std::ranges::find(schema->parameters, set, &Parameter::alias_set);
  if (set.empty() || parameter == schema->parameters.end()) return nullptr;
  return tensor_argument(node, parameter->name);
}

bool is_in_place_view(const Node& node, const Schema& schema) {
  return schema.is_inplace_view || has_trait(node, kMarksInPlace);
}

bool is_idle_dropout(const Node& node) {
  return has_trait(node, kDropout) &&
         (is_false(scalar_argument(node, "train")) || number_argument(node, "p") == 0.0);
}

std::optional<Alias> alias_of(const Node& node, std::size_t result) {
  const Value* value = node.results[result];
  if (value == nullptr || value->scalar) return std::nullopt;
  if (has_trait(node, kViewsOfList)) {
    return alias_into_list(node, result);
  }
  Value* first = first_operand(node);
  const auto first_if = [first](bool aliases, Alias::Kind kind) -> std::optional<Alias> {
    if (!aliases) return std::nullopt;
    return Alias{kind, first};
  };
  if (first != nullptr) {
    if (is_idle_dropout(node) || (node.op == "aten.view.dtype" && first->type == value->type)) {
      return Alias{Alias::Kind::kSame, first};
    }
    if (has_trait(node, kMayReturnOperand)) {
      return first_if(returns_operand(node, *first, *value), Alias::Kind::kSame);
    }
    if (is_aten(node, {"conj_physical"})) {
      return first_if(!is_complex(value->type.dtype), Alias::Kind::kSame);
    }
    if (is_aten(node, {"ravel"})) return first_if(is_contiguous(*first), Alias::Kind::kView);
    if (has_trait(node, kViewOrCopy))
      return first_if(can_view(*first, value->type.shape), Alias::Kind::kView);
    if (has_trait(node, kIndexesStorage))
      return first_if(has_trait(node, kView), Alias::Kind::kStrided);
    if (is_view(node)) return Alias{Alias::Kind::kView, first};
  }
  Value* source = annotated_source(node, result);
  if (source == nullptr) return std::nullopt;
  const bool is_ours = source == first && !aten_name(node.op).empty();
  return Alias{is_ours ? Alias::Kind::kView : Alias::Kind::kStrided, source};
}

std::vector<Value*> written_tensors(const Graph& graph) {
  std::unordered_map<const Value*, Value*> origins;
  const auto origin_of = [&origins](Value* value) {
    return origins.contains(value) ? origins.at(value) : value;
  };
  std::vector<Value*> written;
  for_each_node(graph, [&](const Node& node) {
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (const auto alias = alias_of(node, i)) origins[node.results[i]] = origin_of(alias->source);
    }
    const Schema* schema = find_schema(node.op);
    if (schema == nullptr || is_in_place_view(node, *schema)) return;
    for (Value* target : written_operands(node, *schema)) written.push_back(origin_of(target));
  });
  return written;
}

const Node* find_reliance_on_false_layout(const Graph& graph) {
  std::unordered_set<const Value*> doubtful;
  const auto is_doubtful = [&](const Value* value) { return doubtful.contains(value); };
  const Node *by_strides = nullptr, *view_or_copy = nullptr;
  for_each_node(graph, [&](const Node& node) {
    const bool inherits = std::ranges::any_of(operands_of(node), is_doubtful);
    if (!inherits && !has_trait(node, kFalseLayout)) return;
    const bool may_copy = has_trait(node, kViewOrCopy);
    if (may_copy) view_or_copy = &node;
    if (has_trait(node, kIndexesStorage)) by_strides = &node;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      const Value* result = node.results[i];
      if (result == nullptr || result->scalar) continue;
      if (may_copy || alias_of(node, i) || !is_contiguous(*result)) doubtful.insert(result);
    }
  });
  if (by_strides != nullptr || view_or_copy == nullptr) return by_strides;
  return std::ranges::any_of(written_tensors(graph), is_doubtful) ? view_or_copy : nullptr;
}

std::optional<std::vector<std::int64_t>> storage_order(const Value& value) {
  std::vector<std::int64_t> order(value.type.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (is_contiguous(value)) return order;
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int64_t dim) { return traced(value.strides[dim]); });
  Value sorted;
  for (const std::int64_t dim : order) {
    sorted.type.shape.push_back(value.type.shape[dim]);
    sorted.strides.push_back(value.strides[dim]);
  }
  if (!is_contiguous(sorted)) return std::nullopt;
  return order;
}

}  // namespace ingot::compiler
