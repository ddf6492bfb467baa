// Lays out the operands of a matrix product as the CPU's kernels take them.
#include <ingot/cpu/pair_sums.h>
#include <ingot/small_matrices.h>

#include "compiler/operators/rules/matmul.h"
#include "compiler/operators/rules/precision.h"
#include "compiler/targets/cpu/dequantized.h"
#include "compiler/targets/cpu/kernels.h"
#include "compiler/targets/cpu/narrow_costs.h"

namespace ingot::compiler {
namespace {

/// `b` is [outer, inner, k, n].
void set_right_operand(Builder& build, const Tensor& b, Gemm& gemm) {
  Packing packing{Encoding::kPanels, b.size(0) * b.size(1), b.size(2), b.size(3)};
  const auto pays = [&](Precision narrow) {
    return build.target().saves_memory ? shrinks_weight(narrow, gemm.k)
                                       : repays_narrow_product(narrow, gemm.m, gemm.k, gemm.n);
  };
  const auto encoded = [&](Pointer start) {
    return MatrixBatch{.start = start, .outer_stride = b.size(1), .inner_stride = 1};
  };
  if (const auto levels =
          stored_levels(build, b, packing.matrices, packing.rows, packing.columns)) {
    gemm.precision = levels->precision;
    gemm.b = encoded(levels->codes);
    gemm.factors = levels->factors;
  } else if (const Precision precision = choose_paying_precision(build, b, pays);
             is_narrow(precision)) {
    gemm.precision = packing.precision = precision;
    gemm.b = encoded(build.packed(b, packing));
    if (precision == Precision::kFloat16) gemm.pair_sums = pair_sums_of(build, b, packing, gemm.m);
  } else if (Buffer* entry = build.weights().rearranged(b, packing)) {
    const Sym matrix = element_count(without(packing.shape(), 0));
    gemm.b = {.start = {entry}, .outer_stride = matrix * b.size(1), .inner_stride = matrix};
    gemm.b_is_packed = true;
    gemm.pair_sums = pair_sums_of(build, b, packing, gemm.m);
  } else {
    Strided view = build.strided(b);
    // Packing would fetch a cache line for each element.
    if (view.strides[2] != 1 && view.strides[3] != 1) view = build.with_unit_stride(b, 3);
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

/// `batch` has two levels.
Tensor real_product(Builder& build, const Product& product, const Shape& batch) {
  const Sym k = product.a.size(-1), n = product.b.size(-1);
  const Sym m = rows_for_each_b(product);
  const Strided a = build.strided(reshape(build.realize(widen(product.a)), joined(batch, {m, k})));
  const Tensor right = reshape(widen(product.b), joined(batch, {k, n}));
  Buffer* weight = build.weights().rearranged(right, std::nullopt);
  const Strided b = weight != nullptr
                        ? Strided{weight, 0, right.shape(), row_major_strides(right.shape())}
                        : build.strided(right);
  const Strided c = build.allocate(right.dtype(), product.shape);
  build.call(RealProduct{a.reading(), b.reading(), a.strides, b.strides, c.writing(), n, batch[0],
                         batch[1], m, n, k});
  return product.with_bias(c.tensor());
}

bool is_dequantized_weight(Builder& build, const Tensor& tensor) {
  const std::optional<Dequantized> parts = read_dequantized(tensor);
  return parts && build.weights().source_of(parts->levels) != nullptr;
}

/// For an input that has been rounded to bytes with a scale for each row. Their differences from
/// the zero point are multiplied, and the scale is applied to the sums.
Tensor product_of_whole_rows(Builder& build, const Product& product) {
  const std::optional<Dequantized> input = read_dequantized(product.a);
  const int last = product.a.rank() - 1;
  const auto is_whole = [](Expr zero) {
    while (zero->op == Op::kCast && is_floating(zero.dtype())) zero = zero->operands[0];
    return is_byte(zero.dtype());
  };
  if (!input || !input->scales || input->offsets || !is_constant_along(input->scales, last) ||
      !is_constant_along(input->zero_points, last) ||
      (input->zero_points && !is_whole(input->zero_points.body())) ||
      product.a.rank() != std::ssize(product.shape))
    return {};
  const Tensor steps(DType::kFloat32, product.a.shape(), [&](const Indices& index) {
    const Expr level = cast(DType::kFloat32, input->levels.at(index));
    return input->zero_points ? level - cast(DType::kFloat32, input->zero_points.at(index)) : level;
  });
  const Tensor scales = build.reused(select(input->scales, last, 0));
  Gemm gemm = gemm_of(build, steps, product.b);
  if (gemm.factors) gemm.factors->has_whole_input = true;
  return build.kernel(gemm, product.dtype, product.shape, [&](Expr sum, const Indices& index) {
    return product.add_bias(sum * cast(DType::kFloat32, scales.at(index.without_last(1))), index);
  });
}

/// Whether a loop is done with each matrix before a kernel has started on it.
bool is_tiny(const Product& product) {
  constexpr std::int64_t kMinWork = 256;
  return known_lt(rows_for_each_b(product) * product.b.size(-2) * product.b.size(-1), kMinWork);
}

/// Whether both operands are many small matrices, stored one after another.
bool suits_lanes(Builder& build, const Product& product) {
  const auto is_dense = [](const Tensor& matrices) {
    const std::optional<Strided> view = find_strided(reshape(
        matrices, {element_count(batch_of(matrices)), matrices.size(-2), matrices.size(-1)}));
    return !view || (view->strides[0] == view->shape[1] * view->shape[2] &&
                     (view->strides[1] == 1 || view->strides[2] == 1));
  };
  const Sym count = element_count(batch_of(product.b));
  return !product.shares_b() && batch_of(product.a) == batch_of(product.b) &&
         build.weights().source_of(product.b) == nullptr &&
         are_small_products(count.range().max, product.a.size(-2).range().max,
                            product.b.size(-1).range().max, product.b.size(-2).range().max) &&
         is_dense(product.a) && is_dense(product.b);
}

}  // namespace

std::optional<Pointer> pair_sums_of(Builder& build, const Tensor& weight, Packing packing,
                                    Sym rows) {
  if (!build.program().allows_winograd || packing.matrices != 1 || known_lt(rows, kMinPairedRows) ||
      !repays_pairing(packing.rows.hint(), packing.columns.hint()))
    return std::nullopt;
  packing.encoding = Encoding::kPairSums;
  Buffer* entry = build.weights().rearranged(weight, packing);
  return entry ? std::optional(Pointer{entry}) : std::nullopt;
}

Tensor cpu_product(Builder& build, Product& product) {
  const DType dtype = compute_type(product.a.dtype());
  const bool is_float32 = dtype == DType::kFloat32;
  const bool has_own_kernel =
      is_float32 && (product.shares_b() || build.weights().source_of(product.b));
  if (element_count(product.shape) == 0) return {};
  if (is_floating(dtype) && suits_lanes(build, product))
    return real_product(build, product, {1, element_count(batch_of(product.b))});
  if (!has_own_kernel && is_tiny(product)) return {};
  if (is_complex(dtype)) return complex_product(build, product);
  if (is_integer(dtype)) return byte_product(build, product);
  if (!is_floating(dtype)) return {};
  if (!product.shares_b()) product.broadcast_operands(build);
  if (!is_float32) return real_product(build, product, two_levels_of(product.b));
  if (product.shares_b() && is_dequantized_weight(build, product.b)) {
    if (const Tensor result = product_of_whole_rows(build, product)) return result;
  }
  Gemm gemm = gemm_of(build, product.a, product.b);
  gemm.keeps_input =
      gemm.precision == Precision::kBFloat16 && keeps_input(build, product.a, product.b);
  return product.computed_by(build, gemm);
}

}  // namespace ingot::compiler
