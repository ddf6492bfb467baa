// The geometry of vectors: norms, distances, similarities and cross products.
#include <cmath>

#include "compiler/operators/rules/matrices.h"
#include "compiler/operators/rules/reductions.h"

namespace ingot::compiler {
namespace {

Tensor difference(Operator& op, const Tensor& a, const Tensor& b, double shift = 0) {
  return map_as(op.build, common_type(op, Promotion::kFloating, {a, b}), {a, b},
                [&](Expr x, Expr y) { return shift == 0 ? x - y : x - y + shift; });
}

/// Over the last dimension, if there is one.
Tensor length(const Tensor& vectors, double order, bool keep_dims = false) {
  return vector_norm(vectors, order, {vectors.rank() - 1}, keep_dims);
}

Tensor in_requested_type(const Operator& op) {
  return convert(op.self(), op.optional_dtype("dtype").value_or(op.self().dtype()));
}

Rule norm(const char* order) {
  return [=](Operator& op) {
    const Tensor input = in_requested_type(op);
    const double power = op.has(order) ? op.real(order) : 2;
    const Dims dims = reduced_dims(op, input.rank());
    if (power < 0 || std::isinf(power))
      op.build.require(less(0, reduced_count(input, dims)), "this norm needs at least one element");
    return vector_norm(input, power, dims, op.flag("keepdim"));
  };
}

/// torch.linalg.norm, which takes two dimensions for those of a matrix.
Results vector_or_matrix_norm(Operator& op) {
  const Dims dims = reduced_dims(op, op.self().rank());
  const bool is_named = op.overload() == "ord_str" || op.overload() == "str_ord";
  if (is_named ? op.text("ord") == "fro" : !op.has("ord")) return norm("p")(op);
  if (dims.size() != 2) return norm("ord")(op);
  if (is_named || std::fabs(op.real("ord")) == 2) {
    Dims order = all_dims(op.self().rank());
    for (const int dim : dims) std::erase(order, dim);
    order.insert(order.end(), dims.begin(), dims.end());
    const Tensor values = singular_values(op.build, permute(in_requested_type(op), order));
    return reshape(length(values, is_named ? 1 : std::copysign(INFINITY, op.real("ord"))),
                   op.shape());
  }
  // The greatest or least sum of a row, or of a column for the orders 1 and -1.
  const double order = op.real("ord");
  const int summed = std::isinf(order) ? 1 : 0;
  const Tensor sums = op.build.realize(vector_norm(in_requested_type(op), 1, {dims[summed]}, true));
  return reshape(vector_norm(sums, std::copysign(INFINITY, order), {dims[1 - summed]}), op.shape());
}

int first_of_size_three(const Tensor& tensor) {
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.size(dim) == 3) return dim;
    if (!is_false(equal(tensor.size(dim), 3))) break;
  }
  decline("with these sizes, 'dim' must be given");
}

Results cross_product(Operator& op) {
  const Shape shape = op.build.broadcast_shape({op.self(), op.tensor("other")});
  const int dim = op.has("dim") ? op.dim("dim", static_cast<int>(shape.size()))
                                : first_of_size_three(op.self());
  const Tensor a = op.build.broadcast(op.build.reused(op.self()), shape);
  const Tensor b = op.build.broadcast(op.build.reused(op.tensor("other")), shape);
  return Tensor(a.dtype(), shape, [&](const Indices& index) {
    const Indices next = with(index, dim, mod(index[dim] + 1, 3)),
                  last = with(index, dim, mod(index[dim] + 2, 3));
    return a.at(next) * b.at(last) - a.at(last) * b.at(next);
  });
}

Results renormalize(Operator& op) {
  const Tensor input = op.build.reused(op.self());
  Dims others = all_dims(input.rank());
  std::erase(others, op.dim("dim", input.rank()));
  const Tensor scale = map_elements(vector_norm(input, op.real("p"), others, true), [&](Expr size) {
    const Expr limit = cast(size.dtype(), op.scalar("maxnorm"));
    return select(less(limit, size), limit / (size + 1e-7), number_like(size, 1));
  });
  return map_as(op.build, compute_type(input.dtype()), {input, scale},
                [](Expr x, Expr by) { return x * by; });
}

Results distance(Operator& op) {
  const Tensor gaps = difference(op, op.self(), op.tensor("other"));
  return vector_norm(gaps, op.real("p"), all_dims(gaps.rank()));
}

Results pairwise_distance(Operator& op) {
  const Tensor gaps = difference(op, op.tensor("x1"), op.tensor("x2"), op.real("eps"));
  return length(gaps, op.real("p"), op.flag("keepdim"));
}

Tensor all_distances(Operator& op, const Tensor& a, const Tensor& b) {
  return length(difference(op, unsqueeze(a, a.rank() - 1), unsqueeze(b, b.rank() - 2)),
                op.real("p"));
}

/// Between the rows i < j of one matrix, in row-major order.
Results distances_within(Operator& op) {
  const Tensor rows = op.build.reused(op.self()), distances = all_distances(op, rows, rows);
  const Sym count = rows.size(0);
  const Strided result = op.build.allocate(op.dtype(), op.shape());
  if (op.shape()[0] == 0) return result.tensor();
  op.build.loop(distances.shape(), {0, 1}, [&](const Indices& index) {
    const Sym i = index[0], j = index[1],
              position = i * count + j - floor_div((i + 1) * (i + 2), 2);
    return std::vector{result.store({position}, distances.at(index), less(i, j))};
  });
  return result.tensor();
}

/// What one pair of points adds to the gradient of the first.
Expr distance_slope(Expr gap, Expr distance, double order) {
  if (order == 0) return number_like(gap, 0);
  if (order == 1) return sign(gap);
  if (std::isinf(order)) return zero_where(~equal(magnitude(gap), distance), sign(gap));
  if (order == 2) return zero_where(is_zero(distance), gap / distance);
  return zero_where(is_zero(gap) | is_zero(distance),
                    sign(gap) * power(magnitude(gap) / distance, number_like(gap, order - 1)));
}

Tensor all_distances_gradient(Operator& op) {
  const auto for_pairs = [&](const char* name, int dim) {
    return unsqueeze(op.build.reused(op.tensor(name)), op.tensor(name).rank() + dim);
  };
  return sum_of(map_as(op.build, op.dtype(),
                       {for_pairs("grad", 0), for_pairs("x1", -1), for_pairs("x2", -2),
                        for_pairs("cdist", 0)},
                       [&](Expr each, Expr a, Expr b, Expr distance) {
                         return each * distance_slope(a - b, distance, op.real("p"));
                       }),
                {op.self().rank() - 1});
}

Tensor distances_within_gradient(Operator& op) {
  const Tensor g = op.build.reused(op.self()), rows = op.build.reused(op.tensor("self")),
               distances = op.build.reused(op.tensor("pdist"));
  const Sym count = rows.size(0);
  return {op.dtype(), rows.shape(), [&](const Indices& index) {
            return sum_over({count}, [&](const Indices& other) {
              const Sym i = min(index[0], other[0]), j = max(index[0], other[0]);
              const Indices pair = {i * count + j - floor_div((i + 1) * (i + 2), 2)};
              const Expr gap = rows.at(index) - rows.at(with(index, 0, other[0]));
              return branch(less(i, j) & is_inside(pair[0], min(g.size(0), distances.size(0))),
                            g.at(pair) * distance_slope(gap, distances.at(pair), op.real("p")),
                            number_like(gap, 0));
            });
          }};
}

Results cosine_similarity(Operator& op) {
  const Shape shape = op.build.broadcast_shape({op.tensor("x1"), op.tensor("x2")});
  const Dims dims = reduced_dims(op, static_cast<int>(shape.size()));
  const DType dtype = compute_type(op.dtype());
  const auto normalized = [&](const char* name) {
    const Tensor operand = op.build.reused(convert(op.tensor(name), dtype));
    // A vector is measured once, however many others it meets.
    Shape own = operand.shape();
    own.insert(own.begin(), shape.size() - own.size(), 1);
    for (const int dim : dims) own[dim] = shape[dim];
    const Tensor vectors = op.build.broadcast(operand, own);
    return map_as(op.build, dtype, {vectors, vector_norm(vectors, 2, dims, true), op.tensor("eps")},
                  [](Expr x, Expr size, Expr least) { return x / maximum(size, least); });
  };
  return sum_of(map_as(op.build, dtype, {normalized("x1"), normalized("x2")},
                       [](Expr a, Expr b) { return a * b; }),
                dims);
}

}  // namespace

void add_distance_rules(OperatorTable& table) {
  table.add("linalg_vector_norm", norm("ord"));
  table.add("norm frobenius_norm", norm("p"));
  table.add("linalg_norm linalg_matrix_norm", vector_or_matrix_norm);
  table.add("cross linalg_cross", cross_product);
  table.add("renorm", renormalize);
  table.add("dist", distance);
  table.add("pairwise_distance", pairwise_distance);
  table.add("cdist _cdist_forward",
            [](Operator& op) { return all_distances(op, op.tensor("x1"), op.tensor("x2")); });
  table.add("pdist _pdist_forward", distances_within);
  table.add("_cdist_backward", all_distances_gradient);
  table.add("_pdist_backward", distances_within_gradient);
  table.add("cosine_similarity", cosine_similarity);
}

}  // namespace ingot::compiler
