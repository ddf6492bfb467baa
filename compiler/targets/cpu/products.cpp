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

Gemm gemm_of(Builder& build, const Tensor& a, const Tensor& b) {
  const Shape batch = batch_of(b);
  const Sym m = a.size(-2), k = a.size(-1), n = b.size(-1);
  if (element_count(batch) == 1) {
    const Strided rows = as_rows(build, a, 1);
    return gemm_of(
        build, {rows.buffer, rows.offset, joined({1, 1}, rows.shape), joined({0, 0}, rows.strides)},
        reshape(widen(b), {1, 1, k, n}));
  }
  const Shape two_levels = {element_count(without(batch, std::ssize(batch) - 1)), batch.back()};
  return gemm_of(build, build.with_unit_stride(reshape(widen(a), joined(two_levels, {m, k})), 3),
                 reshape(widen(b), joined(two_levels, {k, n})));
}

}  // namespace

Tensor cpu_product(Builder& build, Product& product) {
  if (element_count(product.shape) == 0 || !suits_kernels(product.a)) return {};
  if (!product.shares_b()) product.broadcast_operands(build);
  return product.computed_by(build, gemm_of(build, product.a, product.b));
}

}  // namespace ingot::compiler
