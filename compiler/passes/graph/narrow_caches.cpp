// Stores the keys and values of a cache narrow. What writes some rows now writes them narrow, and
// whatever reads the cache gets a view that widens it, which attention's kernel sees through.
#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "compiler/ir/error.h"
#include "compiler/operators/node_queries.h"
#include "compiler/passes/graph/dead_code.h"
#include "compiler/passes/graph/graph_builder.h"
#include "compiler/passes/graph/precision_passes.h"

namespace ingot::compiler {
namespace {

struct NarrowRows {
  Value* levels = nullptr;
  Value* scales = nullptr;  ///< For bytes: as they are, but with one element in each row.
};

/// Whether a node that picks or writes along one dimension leaves the last one alone.
bool spares_rows(const Node& node, const Shape& shape) {
  const auto dim = number_argument(node, "dim");
  return dim && positive_dim(static_cast<std::int64_t>(*dim), shape) + 1 < std::ssize(shape);
}

/// The name of the argument whose rows replace some of the first operand's; empty if there is none.
std::string_view written_rows(const Node& node) {
  const Value* self = first_operand(node);
  if (self == nullptr) return {};
  const Shape& shape = self->type.shape;
  std::string_view name;
  if (is_aten(node, {"index_copy"}) && spares_rows(node, shape)) name = "source";
  if (is_aten(node, {"slice_scatter", "select_scatter"}) && spares_rows(node, shape)) name = "src";
  if (is_aten(node, {"index_put"}) && is_false(scalar_argument(node, "accumulate"))) {
    const std::vector<Value*> indices = std::get<std::vector<Value*>>(*node.find("indices"));
    const auto is_mask = [](const Value* index) {
      return index && index->type.dtype == DType::kBool;
    };
    if (indices.size() < shape.size() && std::ranges::none_of(indices, is_mask)) name = "values";
  }
  const auto picks_rows = [](const Node* view) {
    return is_aten(*view, {"slice", "select", "narrow"}) &&
           spares_rows(*view, first_operand(*view)->type.shape);
  };
  if (node.op == "ingot.write" && std::ranges::all_of(regions_of(node)[0]->nodes, picks_rows))
    name = "src";
  const Value* rows = name.empty() ? nullptr : tensor_argument(node, name);
  return rows && !rows->type.shape.empty() && rows->type.shape.back() == shape.back() ? name : "";
}

/// What the keys or values of attention are a rearranged, scaled or updated form of.
const Value* origin_of(const Value* value) {
  while (const Node* node = value->producer) {
    const bool passes =
        is_view(*node) || node->op == "ingot.write" || !written_rows(*node).empty() ||
        is_aten(*node, {"clone", "contiguous", "to", "_to_copy", "repeat_interleave"}) ||
        (is_aten(*node, {"mul", "div"}) && operands_of(*node).size() == 1);
    if (!passes) break;
    value = first_operand(*node);
  }
  return value;
}

std::set<const Value*> attended_tensors(const Model& model) {
  std::set<const Value*> tensors;
  for (const Method& method : model.methods) {
    for_each_node(method.graph, [&](const Node& node) {
      if (node.op != "ingot.attention" && node.op.find("scaled_dot_product") == std::string::npos)
        return;
      for (const char* name : {"key", "transposed_key", "value"}) {
        if (const Value* operand = tensor_argument(node, name)) tensors.insert(origin_of(operand));
      }
    });
  }
  return tensors;
}

class CacheNarrower {
 public:
  CacheNarrower(Model& model, DType dtype) : model_(model), dtype_(dtype) {}

  void add_cache(Value* cache) {
    NarrowRows& rows = versions_[cache];
    rows.levels = model_.make_tensor(cache->name, {dtype_, cache->type.shape});
    if (dtype_ == DType::kInt8)
      rows.scales = model_.make_tensor(cache->name + ".scales", scales_type(*cache));
    std::ranges::replace(model_.state, cache, rows.levels);
    if (rows.scales != nullptr) model_.state.push_back(rows.scales);
    std::erase_if(model_.tensors,
                  [&](const StoredTensor& tensor) { return tensor.value == cache; });
  }

  void rewrite(Method& method) {
    Graph& graph = method.graph;
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    GraphBuilder builder{model_.store, graph.nodes};
    std::map<const Value*, Value*> widened;
    for (Value* input : std::exchange(graph.inputs, {})) {
      const auto found = versions_.find(input);
      graph.inputs.push_back(found == versions_.end() ? input : found->second.levels);
      if (found == versions_.end()) continue;
      if (found->second.scales != nullptr) graph.inputs.push_back(found->second.scales);
      widened[input] =
          widen(builder, found->second, model_.store.make_value(input->name, input->type));
      versions_[widened[input]] = found->second;
    }
    const auto redirect = [&](Value*& value) {
      if (widened.contains(value)) value = widened.at(value);
    };
    for_each_node(Graph{.nodes = nodes}, [&](Node& node) {
      for_each_operand(node, redirect);
      for (Graph* region : regions_of(node)) std::ranges::for_each(region->outputs, redirect);
    });
    std::ranges::for_each(graph.outputs, redirect);
    for (Node* node : nodes) {
      builder.origin = node->origin;
      if (!update(builder, *node)) graph.nodes.push_back(node);
    }
    for (Mutation mutation : std::exchange(method.mutations, {})) {
      redirect(mutation.final_value);
      if (!versions_.contains(mutation.target)) {
        method.mutations.push_back(mutation);
        continue;
      }
      const NarrowRows target = versions_.at(mutation.target),
                       rows = narrow(builder, mutation.final_value);
      method.mutations.push_back({target.levels, rows.levels});
      if (target.scales != nullptr) method.mutations.push_back({target.scales, rows.scales});
    }
    remove_dead_code(method);
  }

 private:
  static TensorType scales_type(const Value& rows) {
    TensorType type{DType::kFloat32, rows.type.shape};
    type.shape.back() = 1;
    return type;
  }

  static Value* widen(GraphBuilder& builder, const NarrowRows& rows, Value* result) {
    Value* values = rows.levels;
    if (rows.scales != nullptr)
      values = builder.elementwise("aten.mul.Tensor", builder.cast(values, DType::kFloat32),
                                   rows.scales);
    return builder.define(result, "aten._to_copy.default",
                          {{"self", values}, {"dtype", result->type.dtype}});
  }

  NarrowRows narrow(GraphBuilder& builder, Value* rows) const {
    if (const auto found = versions_.find(rows); found != versions_.end()) return found->second;
    if (dtype_ != DType::kInt8) return {builder.cast(rows, dtype_)};
    const auto apply = [&](const std::string& op, Value* self) {
      return builder.call(op, self->name, self->type, {{"self", self}});
    };
    Value* wide = builder.cast(rows, DType::kFloat32);
    Value* scales = builder.call("aten.amax.default", rows->name + ".scales", scales_type(*rows),
                                 {{"self", apply("aten.abs.default", wide)},
                                  {"dim", integers({-1})},
                                  {"keepdim", boolean(true)}});
    scales = builder.elementwise("aten.div.Tensor", scales, integer(127));
    scales = builder.elementwise("aten.add.Tensor", scales,
                                 constant(DType::kFloat64, std::numeric_limits<float>::min()));
    Value* steps = builder.elementwise("aten.div.Tensor", wide, scales);
    return {builder.cast(apply("aten.round.default", steps), dtype_), scales};
  }

  /// The node, with other operands and rows as long as theirs.
  Value* repeat(GraphBuilder& builder, Node node, std::string_view name, Value* self, Value* rows) {
    const auto like_self = [&](const Value* value) {
      TensorType type{self->type.dtype, value->type.shape};
      type.shape.back() = self->type.shape.back();
      return model_.store.make_value(self->name, type);
    };
    node.arguments[0].value = self;
    set_argument(node, name, rows);
    if (node.op == "ingot.write") {
      const Graph& old = *regions_of(node)[0];
      Graph* views = model_.store.make_graph();
      views->inputs = views->outputs = {like_self(old.inputs[0])};
      for (const Node* view : old.nodes) {
        std::vector<NamedArgument> arguments = view->arguments;
        arguments[0].value = std::exchange(views->outputs[0], like_self(view->results[0]));
        views->nodes.push_back(
            model_.store.make_node(view->op, arguments, views->outputs, view->origin));
      }
      set_argument(node, "view", views);
    }
    builder.nodes.push_back(
        model_.store.make_node(node.op, node.arguments, {like_self(self)}, node.origin));
    return builder.nodes.back()->results[0];
  }

  bool update(GraphBuilder& builder, const Node& node) {
    const auto found = versions_.find(first_operand(node));
    if (found == versions_.end() || node.results.size() != 1) return false;
    NarrowRows result = found->second;
    const bool has_same_type =
        node.results[0] != nullptr && node.results[0]->type == found->first->type;
    if (const std::string_view name = written_rows(node); !name.empty()) {
      Value* written = tensor_argument(node, name);
      const NarrowRows rows = narrow(builder, written);
      if (is_aten(node, {"index_copy", "index_put"}) || written->type != found->first->type) {
        result.levels = repeat(builder, node, name, result.levels, rows.levels);
        if (rows.scales != nullptr)
          result.scales = repeat(builder, node, name, result.scales, rows.scales);
      } else {
        result = rows;
      }
    } else if (!has_same_type || !is_aten(node, {"slice"})) {
      return false;
    }
    versions_[widen(builder, result, node.results[0])] = result;
    return true;
  }

  Model& model_;
  DType dtype_;
  /// The narrow form of each cache, as it was at first and after each update.
  std::map<const Value*, NarrowRows> versions_;
};

}  // namespace

void narrow_caches(Model& model, Precision precision) {
  const DType dtype = precision == Precision::kInt8      ? DType::kInt8
                      : precision == Precision::kFloat16 ? DType::kFloat16
                                                         : DType::kBFloat16;
  const std::set<const Value*> attended = attended_tensors(model);
  CacheNarrower narrower(model, dtype);
  bool has_cache = false;
  for (const StoredTensor& tensor : std::vector(model.tensors)) {
    const TensorType& type = tensor.value->type;
    if (!attended.contains(tensor.value) || std::ranges::count(model.state, tensor.value) == 0 ||
        compute_type(type.dtype) != DType::kFloat32 || type.shape.size() < 2)
      continue;
    has_cache = true;
    if (type.dtype == dtype) continue;
    if (std::ranges::any_of(tensor.storage, [](std::byte byte) { return byte != std::byte{0}; }))
      throw UserError("--cache-precision needs an empty cache, but " + tensor.value->name +
                      " has values; zero it before exporting");
    narrower.add_cache(tensor.value);
  }
  if (!has_cache) {
    throw UserError(
        "--cache-precision finds no cache: no attention reads its keys or values from a buffer "
        "whose rows the model replaces by index_copy_, or by assigning to an index or a slice");
  }
  for (Method& method : model.methods) narrower.rewrite(method);
}

}  // namespace ingot::compiler
