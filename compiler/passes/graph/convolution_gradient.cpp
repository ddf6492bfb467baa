#include "compiler/passes/graph/convolution_gradient.h"

#include "compiler/operators/node_queries.h"

namespace ingot::compiler {
namespace {

/// The filters backwards, with their inputs and outputs exchanged.
Value* mirrored(GraphBuilder& builder, Value* weight, Sym groups) {
  Shape shape = weight->type.shape;
  const Sym outputs = floor_div(shape[0], groups), inputs = shape[1],
            taps = element_count(shape.without_first(2));
  Value* exchanged =
      builder.permute(builder.reshape(weight, {groups, outputs, inputs, taps}), {0, 2, 1, 3});
  Value* flipped = builder.call("aten.flip.default", weight->name + ".mirrored", exchanged->type,
                                {{"self", exchanged}, {"dims", integers({3})}});
  shape[0] = groups * inputs;
  shape[1] = outputs;
  return builder.reshape(flipped, shape);
}

}  // namespace

void split_input_gradient(GraphBuilder& builder, const Node& node) {
  Value *gradient = first_operand(node), *weight = tensor_argument(node, "weight"),
        *result = node.results[0];
  const std::size_t rank = weight->type.shape.size();
  if (rank < 3 || gradient->type.shape.size() != rank || result->type.shape.size() != rank)
    refuse_at(node.origin, "the operands of convolution_backward differ in rank");
  const auto option = [&](std::string_view name, std::size_t dim) {
    const auto& values = std::get<std::vector<Expr>>(*node.find(name));
    return as_index(values.at(values.size() == 1 ? 0 : dim));
  };
  const bool was_transposed = is_true(scalar_argument(node, "transposed"));
  Shape extra, complement;
  bool is_plain = !was_transposed;
  for (std::size_t dim = 0; dim + 2 < rank; ++dim) {
    const Sym reach = option("dilation", dim) * (weight->type.shape[dim + 2] - 1),
              padding = option("padding", dim);
    const Sym covered =
        (gradient->type.shape[dim + 2] - 1) * option("stride", dim) - 2 * padding + reach + 1;
    extra.push_back(was_transposed ? 0 : result->type.shape[dim + 2] - covered);
    complement.push_back(reach - padding);
    is_plain &= option("stride", dim) == 1 && known_le(padding, reach);
  }
  const Expr groups = scalar_argument(node, "groups");
  builder.define(result, "aten.convolution.default",
                 {{"input", gradient},
                  {"weight", is_plain ? mirrored(builder, weight, as_index(groups)) : weight},
                  {"bias", {}},
                  {"stride", *node.find("stride")},
                  {"padding", is_plain ? Argument(integers(complement)) : *node.find("padding")},
                  {"dilation", *node.find("dilation")},
                  {"transposed", boolean(!is_plain && !was_transposed)},
                  {"output_padding", integers(extra)},
                  {"groups", groups}});
  const std::vector<Value*> rest = {nullptr, node.results[1], node.results[2]};
  if (rest[1] == nullptr && rest[2] == nullptr) return;
  Node* others = builder.store.make_node(node.op, node.arguments, rest, node.origin);
  set_argument(
      *others, "output_mask",
      std::vector{boolean(false), boolean(rest[1] != nullptr), boolean(rest[2] != nullptr)});
  builder.nodes.push_back(others);
}

}  // namespace ingot::compiler
