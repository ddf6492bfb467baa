// Operators that read at indices that are data.
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/selection.h"
#include "compiler/operators/rules/views.h"

namespace ingot::compiler {
namespace {

Tensor embedding(Operator& op) {
  const Tensor weight = op.tensor("weight");
  return embed(op.build, weight, op.tensor("indices"));
}

Tensor index_by_tensors(Operator& op) {
  const Tensor self = op.self();
  return gather(op.build, self,
                select_by_tensors(op.build, self.shape(), op.tensors("indices"), Negative::kWraps));
}

Tensor masked_index(Operator& op) {
  const Tensor self = op.self(), mask = op.build.broadcast(op.tensor("mask"), op.shape());
  Tensor fill = full(self.dtype(), op.shape(), op.scalar("fill"));
  if (self.elements() == 0) return fill;
  const Tensor picked =
      gather(op.build, self, select_clamped(op.build, self.shape(), op.tensors("indices")));
  return {self.dtype(), op.shape(), [&](const Indices& index) {
            return select(mask.at(index), picked.at(index), fill.at(index));
          }};
}

Tensor index_select(Operator& op) {
  const Tensor self = at_least_1d(op.self()), index = flattened(op.tensor("index"));
  const int dim = op.dim("dim", self.rank());
  const Tensor result =
      gather(op.build, self, select_slices(op.build, self.shape(), dim, index, Negative::kFails));
  return op.self().rank() == 0 ? reshape(result, {}) : result;
}

Tensor gather_along(Operator& op) {
  const Tensor self = at_least_1d(op.self()), index = op.tensor("index");
  if (index.elements() == 0) return convert(index, self.dtype());
  const Selection selection =
      select_along(op.build, self.shape(), op.dim("dim", self.rank()), at_least_1d(index));
  return reshape(gather(op.build, self, selection), index.shape());
}

Tensor take_along_dim(Operator& op) {
  Tensor self = op.self(), index = op.tensor("indices");
  if (!op.has("dim") || self.rank() == 0) {
    self = flattened(self);
    index = flattened(index);
  }
  const int dim = op.has("dim") ? op.dim("dim", self.rank()) : 0;
  const Shape shape = op.build.broadcast_shape({narrow(self, dim, 0, 1), index});
  self = op.build.broadcast(self, with(shape, dim, self.size(dim)));
  const Tensor places(
      DType::kInt64, shape, [&, given = op.build.broadcast(index, shape)](const Indices& at) {
        // Along a dimension, every index wraps around.
        const Expr place = cast(DType::kInt64, given.at(at));
        return op.has("dim") ? function("remainder", {place, integer(max(self.size(dim), 1))})
                             : place;
      });
  const Tensor result = gather(op.build, self, select_along(op.build, self.shape(), dim, places));
  return op.shape().empty() ? reshape(result, {}) : result;
}

Tensor take(Operator& op) {
  const Tensor self = flattened(op.build.reused(op.self()));
  return gather(op.build, self,
                select_slices(op.build, self.shape(), 0, op.tensor("index"), Negative::kWraps));
}

}  // namespace

void add_indexing_rules(OperatorTable& table) {
  table.add("embedding", embedding);
  table.add("index.Tensor", kPicks, index_by_tensors);
  table.add("_unsafe_index", index_by_tensors);
  table.add("_unsafe_masked_index", masked_index);
  table.add("index_select", kPicks, index_select);
  table.add("gather", gather_along);
  table.add("take_along_dim", take_along_dim);
  table.add("take", take);
}

}  // namespace ingot::compiler
