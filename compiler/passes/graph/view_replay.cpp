// Emits the nodes that repeat or undo recorded views.
#include "compiler/passes/graph/view_replay.h"

#include <fmt/format.h>

#include "compiler/operators/aliasing.h"
#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

/// The dimension along which an operator with several results cuts its operand.
std::optional<std::int64_t> cut_dimension(const Node& node) {
  const Expr argument = scalar_argument(node, "dim");
  const auto dim = argument ? integer_value(argument) : std::nullopt;
  const auto rank = std::ssize(first_operand(node)->type.shape);
  if (!dim || *dim < -rank || *dim >= rank) return std::nullopt;
  return positive_dim(*dim, first_operand(node)->type.shape);
}

/// The extent along `dim` of the first `count` results.
Sym extent_before(const Node& node, std::int64_t dim, std::size_t count) {
  Sym extent;
  for (std::size_t i = 0; i < count; ++i) extent += node.results[i]->type.shape[dim];
  return extent;
}

Value* emit_piece(GraphBuilder& builder, const ViewStep& step, Value* contents) {
  const Node& node = *step.node;
  const std::int64_t dim = *cut_dimension(node);
  if (is_aten(node, {"unbind"})) {
    const auto index = static_cast<std::int64_t>(step.result);
    return builder.call("aten.select.int", step.value->name, step.value->type,
                        {{"self", contents}, {"dim", integer(dim)}, {"index", integer(index)}});
  }
  return builder.slice(contents, dim, extent_before(node, dim, step.result),
                       step.value->type.shape[dim]);
}

bool leaves_storage(const StorageWindow& window, Sym elements) {
  if (element_count(window.shape) == 0) return false;
  Sym last = window.offset;
  for (std::size_t dim = 0; dim < window.shape.size(); ++dim) {
    last += (window.shape[dim] - 1) * window.strides[dim];
  }
  return window.offset.hint() < 0 || last.hint() >= elements.hint();
}

/// `window` of `contents`, laid out in storage as `base` was recorded. Throws UserError if the
/// window may hold anything but elements of `base`.
Value* emit_window(GraphBuilder& builder, const Value& base, Value* contents,
                   const StorageWindow& window) {
  const StorageWindow relative{window.shape, window.strides, window.offset - base.storage_offset};
  const Sym elements = element_count(base.type.shape);
  const auto order = storage_order(base);
  if (!order || leaves_storage(relative, elements)) {
    refuse_at(builder.origin,
              fmt::format("a strided view may reach memory that is not part of {}; make that "
                          "tensor contiguous first",
                          base.name));
  }
  Value* storage = builder.reshape(builder.permute(contents, *order), {elements});
  return builder.call("aten.as_strided.default", contents->name, {base.type.dtype, window.shape},
                      {{"self", storage},
                       {"size", integers(relative.shape)},
                       {"stride", integers(relative.strides)},
                       {"storage_offset", integer(relative.offset)}});
}

}  // namespace

StorageWindow window_of(const Node& node, const Shape& shape) {
  StorageWindow window{shape, {}, first_operand(node)->storage_offset};
  if (const auto* strides = std::get_if<std::vector<Expr>>(node.find("stride"))) {
    for (const Expr stride : *strides) window.strides.push_back(as_index(stride));
  }
  if (window.strides.size() != shape.size()) {
    refuse_at(node.origin, node.op + " needs a stride for each dimension");
  }
  if (const Expr offset = scalar_argument(node, "storage_offset")) window.offset = as_index(offset);
  return window;
}

bool can_replay(const Node& node) {
  if (!has_trait(node, kSplits)) return node.results.size() == 1;
  const auto dim = cut_dimension(node);
  if (!dim) return false;
  // The pieces of `tensor_split` overlap if its indices are out of order.
  return !is_aten(node, {"tensor_split"}) ||
         extent_before(node, *dim, node.results.size()) == first_operand(node)->type.shape[*dim];
}

Value* emit_view(GraphBuilder& builder, const ViewStep& step, Value* contents) {
  if (step.node == nullptr) {
    if (step.value->type.dtype != step.parent->type.dtype) {
      refuse_at(builder.origin,
                "a strided view of a tensor that is viewed as another dtype is not supported");
    }
    return emit_window(builder, *step.parent, contents, step.window);
  }
  if (has_trait(*step.node, kSplits)) return emit_piece(builder, step, contents);
  std::vector<NamedArgument> arguments = step.node->arguments;
  arguments[0].value = contents;
  return builder.call(step.node->op, step.value->name, step.value->type, std::move(arguments));
}

bool reinterprets(const ViewStep& step) {
  if (step.node == nullptr) return false;
  const DType dtype = step.value->type.dtype;
  return dtype != step.parent->type.dtype || is_aten(*step.node, {"_neg_view"}) ||
         (is_complex(dtype) && has_trait(*step.node, kConjugates));
}

Value* emit_inverse(GraphBuilder& builder, const ViewStep& step, Value* contents, Value* before) {
  const Node& node = *step.node;
  const Value& parent = *step.parent;
  const auto inverse = [&](const char* op) {
    return builder.call(op, parent.name, parent.type, {{"self", contents}});
  };
  if (is_aten(node, {"view_as_real"})) return inverse("aten.view_as_complex.default");
  if (is_aten(node, {"view_as_complex"})) return inverse("aten.view_as_real.default");
  if (is_aten(node, {"conj", "_conj"})) return inverse("aten.conj.default");
  if (is_aten(node, {"imag", "real"})) {
    const bool is_real = is_aten(node, {"real"});
    Value* kept = builder.call(is_real ? "aten.imag.default" : "aten.real.default", parent.name,
                               contents->type, {{"self", before}});
    return builder.call("aten.complex.default", parent.name, parent.type,
                        {{"real", is_real ? contents : kept}, {"imag", is_real ? kept : contents}});
  }
  if (node.op != "aten.view.dtype") {
    refuse_at(builder.origin,
              fmt::format("writing through a view made by {} is not supported", node.op));
  }
  return builder.call(node.op, parent.name, parent.type,
                      {{"self", contents}, {"dtype", parent.type.dtype}});
}

Value* emit_write(GraphBuilder& builder, Value* base, Value* source,
                  const std::vector<const ViewStep*>& chain) {
  Graph* region = builder.store.make_graph();
  GraphBuilder inner{builder.store, region->nodes, builder.origin};
  Value* view = builder.store.make_value(base->name, base->type);
  region->inputs = {view};
  for (const ViewStep* step : chain) view = emit_view(inner, *step, view);
  region->outputs = {view};

  Value* result = builder.store.make_value(base->name, base->type);
  builder.nodes.push_back(
      builder.store.make_node("ingot.write", {{"self", base}, {"src", source}, {"view", region}},
                              {result}, builder.origin));
  return result;
}

}  // namespace ingot::compiler
