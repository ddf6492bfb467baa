// Lays out the operands of a matrix product as the CPU's kernels take them.
#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cpu/kernels.h"

namespace ingot::compiler {
namespace {

/// `b` is [outer, inner, k, n].
void set_right_operand(Builder& build, const Tensor& b, Gemm& gemm) {
  Packing packing{Encoding::kPanels, b.size(0) * b.size(1), b.size(2), b.size(3)};
  if (const Precision precision = choose_precision(build, b); is_narrow(precision)) {
    gemm.precision = packing.precision = precision;
    gemm.b = {.start = build.packed(b, packing), .outer_stride = b.size(1), .inner_stride = 1};
  } else if (Buffer* entry = build.weights().rearranged(b, packing)) {
    const Sym matrix = element_count(without(packing.shape(), 0));
    gemm.b = {.start = {entry}, .outer_stride = matrix * b.size(1), .inner_stride = matrix};
    gemm.b_is_packed = true;
  } else {
    const Strided view = build.strided(b);
    gemm.b = {view.reading(), view.strides[2], view.strides[3], view.strides[0], view.strides[1]};
  }
}

/// `a` is [outer, inner, m, k].
Gemm gemm_of(Builder& build, const Strided& a, const Tensor& b) {
  Gemm gemm{.m = a.shape[2],
            .n = b.size(3),
            .k = a.shape[3],
            .outer_batches = a.shape[0],
            .inner_batches = a.shape[1],
            .a = {a.reading(), a.strides[2], {}, a.strides[0], a.strides[1]}};
  set_right_operand(build, b, gemm);
  const auto m = gemm.m.constant(), n = gemm.n.constant(), k = gemm.k.constant();
  gemm.is_small_row =
      gemm.b_is_packed && !gemm.has_batches() && m && n && k && is_small_row(*m, *n, *k);
  return gemm;
}

/// The batch dimensions of `matrices` as an outer and an inner one.
Shape two_levels_of(const Tensor& matrices) {
  const Shape batch = batch_of(matrices);
  return batch.empty() ? Shape{1, 1} : Shape{element_count(batch.without_last(1)), batch.back()};
}

Gemm gemm_of(Builder& build, const Tensor& a, const Tensor& b) {
  const Shape batch = batch_of(b);
  const Sym m = a.size(-2), k = a.size(-1), n = b.size(-1);
  if (element_count(batch) == 1) {
    const Strided rows = as_rows(build, a, 1);
    return gemm_of(
        build, {rows.buffer, rows.offset, joined({1, 1}, rows.shape), joined({0, 0}, rows.strides)},
        reshape(widen(b), {1, 1, k, n}));
  }
  const Shape two_levels = two_levels_of(b);
  return gemm_of(build, build.with_unit_stride(reshape(widen(a), joined(two_levels, {m, k})), 3),
                 reshape(widen(b), joined(two_levels, {k, n})));
}

Sym rows_for_each_b(const Product& product) {
  return product.shares_b() ? element_count(product.shape.without_last(1)) : product.a.size(-2);
}

Tensor float64_product(Builder& build, const Product& product) {
  const Shape batch = two_levels_of(product.b);
  const Sym k = product.a.size(-1), n = product.b.size(-1);
  const Sym m = rows_for_each_b(product);
  const Strided a = build.strided(reshape(build.realize(product.a), joined(batch, {m, k})));
  const Tensor right = reshape(product.b, joined(batch, {k, n}));
  Buffer* weight = build.weights().rearranged(right, std::nullopt);
  const Strided b = weight != nullptr
                        ? Strided{weight, 0, right.shape(), row_major_strides(right.shape())}
                        : build.strided(right);
  const Strided c = build.allocate(DType::kFloat64, product.shape);
  build.call(RealProduct{a.reading(), b.reading(), a.strides, b.strides, c.writing(), n, batch[0],
                         batch[1], m, n, k});
  return {product.dtype, product.shape, [&](const Indices& index) {
            const Expr sum = c.at(index);
            return product.bias ? sum + cast(sum.dtype(), product.bias.at({index.back()})) : sum;
          }};
}

/// Whether each matrix has so few multiply-adds that a loop is done before a call has started.
bool is_tiny(const Product& product) {
  constexpr std::int64_t kMinWork = 256;
  return known_lt(rows_for_each_b(product) * product.b.size(-2) * product.b.size(-1), kMinWork);
}

}  // namespace

Tensor cpu_product(Builder& build, Product& product) {
  const bool is_float64 = product.a.dtype() == DType::kFloat64;
  const bool has_kernel = is_float64 ? !is_tiny(product) : suits_kernels(product.a);
  if (element_count(product.shape) == 0 || !has_kernel) return {};
  if (!product.shares_b()) product.broadcast_operands(build);
  if (is_float64) return float64_product(build, product);
  return product.computed_by(build, gemm_of(build, product.a, product.b));
}

}  // namespace ingot::compiler
