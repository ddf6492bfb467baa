// Builds nodes from their schemas.
#include "compiler/passes/graph/graph_builder.h"

#include <algorithm>

#include "compiler/aten/schema.h"

namespace ingot::compiler {

std::vector<Expr> integers(const Shape& values) {
  std::vector<Expr> result;
  for (const Sym value : values) result.push_back(integer(value));
  return result;
}

Value* GraphBuilder::define(Value* result, const std::string& op,
                            std::vector<NamedArgument> arguments) {
  nodes.push_back(store.make_node(op, with_defaults(op, std::move(arguments)), {result}, origin));
  return result;
}

Value* GraphBuilder::call(const std::string& op, std::string name, TensorType type,
                          std::vector<NamedArgument> arguments) {
  return define(store.make_value(std::move(name), std::move(type)), op, std::move(arguments));
}

Value* GraphBuilder::elementwise(const std::string& op, Value* self, Argument other) {
  return call(op, self->name, self->type, {{"self", self}, {"other", std::move(other)}});
}

Value* GraphBuilder::full(std::string name, const TensorType& type, Expr value) {
  return call("aten.full.default", std::move(name), type,
              {{"size", integers(type.shape)}, {"fill_value", value}, {"dtype", type.dtype}});
}

Value* GraphBuilder::slice(Value* source, std::int64_t dim, Sym start, Sym size) {
  TensorType type = source->type;
  type.shape[dim] = size;
  return call("aten.slice.Tensor", source->name, type,
              {{"self", source},
               {"dim", integer(dim)},
               {"start", integer(start)},
               {"end", integer(start + size)}});
}

Value* GraphBuilder::cast(Value* source, DType dtype) {
  if (source->type.dtype == dtype) return source;
  return call("aten._to_copy.default", source->name, {dtype, source->type.shape},
              {{"self", source}, {"dtype", dtype}});
}

Value* GraphBuilder::reshape(Value* source, const Shape& shape) {
  if (source->type.shape == shape) return source;
  return call("aten.reshape.default", source->name, {source->type.dtype, shape},
              {{"self", source}, {"shape", integers(shape)}});
}

Value* GraphBuilder::expand(Value* source, const Shape& shape) {
  if (source->type.shape == shape) return source;
  return call("aten.expand.default", source->name, {source->type.dtype, shape},
              {{"self", source}, {"size", integers(shape)}});
}

Value* GraphBuilder::permute(Value* source, const std::vector<std::int64_t>& order) {
  if (std::ranges::is_sorted(order)) return source;
  TensorType type{source->type.dtype, {}};
  for (const std::int64_t dim : order) type.shape.push_back(source->type.shape[dim]);
  return call("aten.permute.default", source->name, type,
              {{"self", source}, {"dims", integers(Shape(order.begin(), order.end()))}});
}

}  // namespace ingot::compiler
