// Matrix products.
#include "compiler/operators/rules/matmul.h"

#include <algorithm>

#include "compiler/operators/kernel_choices.h"
#include "compiler/operators/rules/conversions.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

/// The operands have the batch dimensions of the result.
Tensor multiply_in_loops(Builder& build, const Product& product) {
  const Tensor &a = product.a, &b = product.b;
  const int row = a.rank() - 2, column = a.rank() - 1;
  return build.realize({product.dtype, product.shape, [&](const Indices& index) {
                          const Expr sum = sum_over({a.size(-1)}, [&](const Indices& k) {
                            return a.at(with(index, column, k[0])) * b.at(with(index, row, k[0]));
                          });
                          return product.add_bias(sum, index);
                        }});
}

/// Whether a layer with this weight gets other kernels than its type alone would give it.
bool takes_narrow_kernel(Builder& build, const Tensor& weight) {
  const Precision precision = wanted_precision(build, weight);
  return build.target().has_half_kernels ? is_reduced(weight, precision) : is_narrow(precision);
}

/// As a quantized weight is.
bool reads_bytes(Expr value, int depth = 8) {
  const auto reads = [&](Expr operand) { return reads_bytes(operand, depth - 1); };
  return is_byte(value.dtype()) || (depth > 0 && std::ranges::any_of(value->operands, reads));
}

/// The narrow weight that each of the matrices is; absent if there is none.
Tensor repeated_weight(Builder& build, const Tensor& matrices) {
  if (element_count(batch_of(matrices)) == 1 || matrices.elements() == 0) return {};
  Tensor first = matrices;
  while (first.rank() > 2) first = select(first, 0, 0);
  const bool repeats = expand(first, matrices.shape()).body() == matrices.body();
  return repeats && (takes_narrow_kernel(build, first) || reads_bytes(first.body())) ? first
                                                                                     : Tensor();
}

/// Whether the product of `a` and `b` is that of a narrow weight and an activation, in that order.
bool has_weight_on_left(Builder& build, const Tensor& a, const Tensor& b) {
  return a.size(-2) != 1 && !known_le(a.size(-1), 1) && takes_narrow_kernel(build, a) &&
         build.weights().source_of(b) == nullptr;
}

Tensor multiply_matrices(Builder& build, Tensor a, Tensor b, const Tensor& bias, DType dtype) {
  if (!bias && has_weight_on_left(build, a, b))
    return transposed(multiply_matrices(build, transposed(b), transposed(a), {}, dtype));
  build.require_equal(a.size(-1), b.size(-2), "the inner sizes of a matrix product must match");
  const Sym m = a.size(-2), k = a.size(-1), n = b.size(-1);
  const Shape batch = build.broadcast_shape(
      {full(a.dtype(), batch_of(a), boolean(false)), full(a.dtype(), batch_of(b), boolean(false))});
  const Shape shape = joined(batch, {m, n});
  if (const Tensor weight = repeated_weight(build, b)) {
    a = build.broadcast(a, joined(batch, {m, k}));
    b = weight;
  }
  Product product{a, b, bias, dtype, shape};
  // A lone column would fill a sixteenth of each tile, and an outer product has no sum.
  if (n == 1 || known_le(k, 1)) {
    choose_precision(build, b, Precision::kFloat32, "a single row or column");
  } else if (const Tensor result = try_kernel(build, &KernelChoices::product, product)) {
    return result;
  }
  product.broadcast_operands(build);
  if (n != 1) product.a = build.reused(product.a);
  if (!product.keeps_b) product.b = build.reused(product.b);
  return multiply_in_loops(build, product);
}

/// As `matmul`, with a result of type `dtype`.
Tensor multiply(Builder& build, const Tensor& a, const Tensor& b, const Tensor& bias, DType dtype) {
  if (compute_type(a.dtype()) != compute_type(b.dtype()))
    decline("the operands have different types");
  Tensor product =
      multiply_matrices(build, a.rank() == 1 ? unsqueeze(a, 0) : a,
                        b.rank() == 1 ? unsqueeze(b, 1) : b, build.reused(bias), dtype);
  if (a.rank() == 1) product = select(product, product.rank() - 2, 0);
  return b.rank() == 1 ? select(product, product.rank() - 1, 0) : product;
}

/// The product, not rounded to a 16-bit type.
Tensor wide_product(Builder& build, const Tensor& a, const Tensor& b) {
  return multiply(build, a, b, {}, compute_type(a.dtype()));
}

/// beta * self + alpha * product. As in PyTorch, a beta of zero ignores `self`, NaN and all, and an
/// alpha of zero ignores a product of matrices.
Tensor scale_and_add(Operator& op, const Tensor& product) {
  const DType dtype = compute_type(product.dtype());
  const Expr alpha = cast(dtype, op.scalar("alpha")), beta = cast(dtype, op.scalar("beta"));
  const Tensor self = op.build.broadcast(op.self(), product.shape());
  const Expr ignores_product = equal(alpha, constant(dtype, 0)) & boolean(op.name() != "addr");
  return op.build.realize({product.dtype(), product.shape(), [&](const Indices& index) {
                             const Expr scaled =
                                 select(ignores_product, alpha, alpha * product.at(index));
                             return select(equal(beta, constant(dtype, 0)), scaled,
                                           scaled + beta * cast(dtype, self.at(index)));
                           }});
}

Tensor argument(Operator& op, int position) {
  return op.tensor(op.node.arguments.at(position).name);
}

Tensor product_of_last_two(Operator& op) {
  return wide_product(op.build, argument(op, 1), argument(op, 2));
}

Tensor outer_product(Builder& build, const Tensor& a, const Tensor& b, DType dtype) {
  return matmul(build, unsqueeze(convert(a, dtype), 1), unsqueeze(convert(b, dtype), 0));
}

/// Rows from one offset to the next are multiplied by a matrix each; those after the last are zero.
Tensor grouped_product(Operator& op) {
  Builder& build = op.build;
  if (!op.has("offs") && !op.has("bias")) return matmul(build, argument(op, 0), argument(op, 1));
  if (op.has("bias") || argument(op, 0).rank() != 2 || argument(op, 1).rank() != 3) {
    decline("only groups of rows, without a bias, are supported");
  }
  const Tensor rows = build.dense(widen(argument(op, 0))).tensor();
  const Tensor matrices = build.strided(argument(op, 1)).tensor(),
               ends = build.reused(op.tensor("offs"));
  build.require(less_equal(ends.size(0), matrices.size(0)), "each group needs a matrix");
  const Strided result = build.copy_of(full(op.dtype(), op.shape(), integer(0)));
  const Symbol group = Symbol::counter("group");
  const auto end_of = [&](Sym which) {
    return minimum(maximum(cast(DType::kInt64, ends.at({which})), integer(0)),
                   integer(rows.size(0)));
  };
  Steps body = build.capture([&] {
    const Sym start =
        build.bind_size(branch(less(0, group), end_of(group - Sym(1)), integer(0)), rows.size(0));
    const Sym count =
        build.bind_size(maximum(end_of(group) - integer(start), integer(0)), rows.size(0));
    build.assign(result.narrow(0, start, count),
                 matmul(build, narrow(rows, 0, start, count), select(matrices, 0, group)));
  });
  build.add(Repeat{group, {}, less(group, ends.size(0)), std::move(body)});
  return result.tensor();
}

}  // namespace

void Product::broadcast_operands(Builder& build) {
  const Shape batch = shape.without_last(2);
  const Sym m = a.size(-2), k = a.size(-1), n = b.size(-1);
  a = build.broadcast(a, joined(batch, {m, k}));
  b = build.broadcast(b, joined(batch, {k, n}));
}

Tensor Product::computed_by(Builder& build, Gemm gemm) const {
  return build.kernel(std::move(gemm), dtype, shape,
                      [&](Expr sum, const Indices& index) { return add_bias(sum, index); });
}

Strided as_rows(Builder& build, const Tensor& tensor, int count) {
  const Shape& shape = tensor.shape();
  const Shape matrix = {element_count(shape.without_last(count)), element_count(shape.last(count))};
  const Tensor rows = reshape(widen(tensor), matrix);
  const std::optional<Strided> view = find_strided(rows);
  if (view && view->buffer->dtype == DType::kFloat32 && (view->strides[1] == 1 || matrix[1] == 1))
    return *view;
  // Stored in its own shape, which keeps the indices of its operands simple.
  const Strided stored = build.dense(widen(tensor));
  return {stored.buffer, stored.offset, matrix, row_major_strides(matrix)};
}

Tensor matmul(Builder& build, const Tensor& a, const Tensor& b, const Tensor& bias) {
  return multiply(build, a, b, bias, a.dtype());
}

Tensor linear(Builder& build, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const Tensor matrix = weight.rank() == 2 ? transpose(weight, 0, 1) : weight;
  if (!bias || (weight.rank() == 2 && bias.shape() == Shape{weight.size(0)}))
    return matmul(build, input, matrix, bias);
  return build.map(input.dtype(), {wide_product(build, input, matrix), bias},
                   [](const std::vector<Expr>& x) { return x[0] + cast(x[0].dtype(), x[1]); });
}

void add_matmul_rules(OperatorTable& table) {
  table.add("linear", kProduct | kMultipliesRows, [](Operator& op) {
    return linear(op.build, op.self(), op.tensor("weight"), op.optional_tensor("bias"));
  });
  const Rule product = [](Operator& op) {
    const DType dtype = op.optional_dtype("out_dtype").value_or(op.self().dtype());
    return matmul(op.build, convert(op.self(), dtype), argument(op, 1));
  };
  table.add("matmul mm", kProduct | kMultipliesRows | kNeverRaisesOnReals, product);
  table.add("linalg_matmul bmm mv dot", kProduct, product);
  table.add("_int_mm", [](Operator& op) {
    return matmul(op.build, convert(op.self(), DType::kInt32),
                  convert(argument(op, 1), DType::kInt32));
  });
  table.add("vdot", [](Operator& op) {
    return matmul(op.build, map_elements(op.self(), conjugate), argument(op, 1));
  });
  table.add("outer ger", [](Operator& op) {
    return outer_product(op.build, op.self(), argument(op, 1),
                         result_type({op.self(), argument(op, 1)}));
  });
  const Rule added_product = [](Operator& op) {
    return scale_and_add(op, product_of_last_two(op));
  };
  table.add("addmm", kProduct | kMultipliesRows, added_product);
  table.add("addmv baddbmm", kProduct, added_product);
  table.add("addbmm", [](Operator& op) {
    return scale_and_add(op, reduce(Reduction::kSum, product_of_last_two(op), {0}, false));
  });
  table.add("addr", [](Operator& op) {
    const DType dtype = result_type({op.self(), argument(op, 1), argument(op, 2)});
    return scale_and_add(
        op, outer_product(op.build, argument(op, 1), argument(op, 2), compute_type(dtype)));
  });
  table.add("_grouped_mm transformers::grouped_mm_fallback", grouped_product);
}

}  // namespace ingot::compiler
