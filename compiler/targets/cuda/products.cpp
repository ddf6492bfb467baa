// Lays out the operands of a matrix product as cuBLASLt takes them.
#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/operators/rules/reductions.h"
#include "compiler/targets/cuda/kernels.h"

namespace ingot::compiler {
namespace {

/// Whether its last two dimensions are a row-major or a column-major matrix with any padding.
bool is_blas_matrix(const Strided& view) {
  const auto is_inner = [&](int inner, int outer) {
    return (view.shape[inner] == 1 || view.strides[inner] == 1) &&
           (view.shape[outer] == 1 || known_le(view.shape[inner], view.strides[outer]));
  };
  return is_inner(3, 2) || is_inner(2, 3);
}

/// `shape` is [outer, inner, rows, columns].
MatrixBatch as_matrices(Builder& build, const Tensor& tensor, const Shape& shape) {
  std::optional<Strided> view = find_strided(reshape(tensor, shape));
  if (!view || view->buffer->dtype != tensor.dtype() || !is_blas_matrix(*view)) {
    // Stored in its own shape, which keeps the indices of its operands simple.
    const Strided stored = build.dense(tensor);
    view = {stored.buffer, stored.offset, shape, row_major_strides(shape)};
  }
  if (view->strides[2] != 1 && shape[3] == 1) view->strides[3] = 1;
  if (view->strides[3] != 1) view->strides[2] = 1;
  return {view->reading(), view->strides[2], view->strides[3], view->strides[0], view->strides[1]};
}

/// Gives the operands the types that a GPU multiplies in for the precision of `b`. Tensor cores
/// take both in 16 bits. Integers are scaled as a generated kernel reads them, or ahead of
/// cuBLASLt. Says whether it has changed `b`.
bool narrow_on_device(Builder& build, Tensor& a, Tensor& b, Precision precision, bool uses_kernel) {
  if (!is_reduced(b, precision)) return false;
  Tensor rows = narrow_rows(build, transposed(b), precision, 1);
  if (uses_kernel && is_integer(precision)) rows = build.dense(rows).tensor();
  if (uses_kernel && !is_integer(precision)) a = rounded_to(a, precision);
  b = transposed(rows);
  return true;
}

/// `a` is [batch..., m, k], and `b` is [batch..., k, n] or a single matrix.
Gemm gemm_of(Builder& build, Tensor a, Tensor b) {
  unify_types({&a, &b});
  const Shape batch = batch_of(b);
  Gemm gemm{.m = a.size(-2), .n = b.size(-1), .k = a.size(-1)};
  if (element_count(batch) == 1) {
    gemm.m *= element_count(batch_of(a));
  } else {
    gemm.outer_batches = element_count(without(batch, std::ssize(batch) - 1));
    gemm.inner_batches = batch.back();
  }
  gemm.a = as_matrices(build, a, {gemm.outer_batches, gemm.inner_batches, gemm.m, gemm.k});
  gemm.b = as_matrices(build, b, {gemm.outer_batches, gemm.inner_batches, gemm.k, gemm.n});
  return gemm;
}

/// Whether cuBLASLt multiplies bytes of these sizes, and no sum can overflow.
bool suits_bytes(const Product& product) {
  constexpr std::int64_t kMaxTerms = (std::int64_t{1} << 17) - 1;
  const Sym k = product.b.size(-2);
  return product.shares_b() && known_le(k, kMaxTerms) && divide_exactly(k, 16) &&
         divide_exactly(product.b.size(-1), 4);
}

/// The int32 products of rows of bytes: [..., k] by [n, k].
Tensor multiply_bytes(Builder& build, const Tensor& rows, const Tensor& columns) {
  Gemm gemm = gemm_of(build, build.dense(rows).tensor(), transposed(build.dense(columns).tensor()));
  const Strided sums = build.allocate(DType::kInt32, with(rows.shape(), rows.rank() - 1, gemm.n));
  gemm.result = {sums.writing(), gemm.n};
  build.call(std::move(gemm));
  return sums.tensor();
}

/// The bytes that an int32 tensor is widened from; absent if there are none.
Tensor bytes_of(const Tensor& tensor) {
  const Expr body = tensor.body();
  if (body->op != Op::kCast || body->operands[0].dtype() != DType::kInt8) return {};
  return {DType::kInt8, tensor.shape(), [&](const Indices&) { return body->operands[0]; }};
}

Tensor integer_product(Builder& build, const Product& product) {
  const Tensor a = bytes_of(product.a), b = bytes_of(product.b);
  if (product.dtype != DType::kInt32 || !a || !b || !suits_bytes(product)) return {};
  const Tensor columns = reshape(transposed(b), {b.size(-1), b.size(-2)});
  return product.with_bias(reshape(multiply_bytes(build, a, columns), product.shape));
}

/// Each row of the input becomes 16-bit integers, and those two rows of bytes. So the weight is
/// never widened, and an outlier in a row costs the others no accuracy that matters.
Tensor multiply_by_levels(Builder& build, const Product& product) {
  constexpr double kLevels = 127 * 256;
  const Sym n = product.b.size(-1), k = product.b.size(-2);
  const auto entry = [&](Encoding encoding) {
    Buffer* buffer =
        build.weights().rearranged(transposed(product.b), {{encoding, 1, n, k, Precision::kInt8}});
    return Strided{buffer, 0, buffer->shape, row_major_strides(buffer->shape)}.tensor();
  };
  const Tensor weight = entry(Encoding::kIntegerRows), scales = entry(Encoding::kRowScales);
  const Sym m = element_count(product.shape.without_last(1));
  const Tensor rows = reshape(build.reused(widen(product.a)), {m, k});
  const Tensor largest =
      build.realize(reduce(Reduction::kMaximum, map_elements(rows, magnitude), {1}, false));
  const Tensor bytes(DType::kInt8, {m, 2, k}, [&](const Indices& index) {
    const Expr most = largest.at({index[0]});
    const Expr share = zero_where(~is_positive(most), rows.at({index[0], index[2]}) / most);
    const Expr level = function("round", {share * kLevels});
    const Expr high = function("floor", {(level + 128.0) * (1.0 / 256)});
    return cast(DType::kInt8, select(equal(index[1], 0), high, level - high * 256.0));
  });
  const Tensor sums = multiply_bytes(build, bytes, weight);
  const Tensor result(DType::kFloat32, {m, n}, [&](const Indices& index) {
    const auto part = [&](int which) {
      return cast(DType::kFloat32, sums.at({index[0], which, index[1]}));
    };
    return (part(0) * 256.0 + part(1)) * (scales.at({index[1], 0}) * (1 / kLevels)) *
           largest.at({index[0]});
  });
  return build.realize(product.with_bias(reshape(result, product.shape)));
}

}  // namespace

Tensor cuda_product(Builder& build, Product& product) {
  const Sym results = element_count(product.shape);
  // A lone row is bound by memory, and a generated kernel also does what follows it.
  const bool has_rows = results != 0 && results != product.b.size(-1);
  if (!is_floating(product.a.dtype())) return has_rows ? integer_product(build, product) : Tensor();
  const Precision precision = choose_precision(build, product.b);
  if (has_rows && precision == Precision::kInt8 && suits_bytes(product))
    return multiply_by_levels(build, product);
  product.keeps_b = narrow_on_device(build, product.a, product.b, precision, has_rows);
  if (!has_rows) return {};
  if (!product.shares_b()) {
    product.broadcast_operands(build);
  } else if (build.weights().source_of(product.b) != nullptr) {
    // Tiles want the terms adjacent, which costs a weight nothing.
    product.b = transposed(build.dense(transposed(product.b)).tensor());
  }
  return product.computed_by(build, gemm_of(build, product.a, product.b));
}

}  // namespace ingot::compiler
