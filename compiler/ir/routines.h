// The support library's plain functions as data. The header of each one's `kFamily` says what it
// computes. Those that a device uses have a header of the same name in ingot/cuda.
#pragma once

#include <string_view>
#include "compiler/ir/field.h"

namespace ingot::compiler {

struct Fourier {
  static constexpr std::string_view kName = "fourier_transform", kFamily = "fourier";

  FourierKind kind = FourierKind::kComplex;
  bool is_inverse = false;
  Sym outer, length, inner;
  Expr scale;
  Pointer input, output, work;

  Fields fields() {
    return {{"kind", kind},     {"is_inverse", is_inverse}, {"outer", outer},
            {"length", length}, {"inner", inner},           {"scale", scale},
            {"input", input},   {"output", output},         {"work", work}};
  }
};

struct SortRows {
  static constexpr std::string_view kName = "sort_rows", kFamily = "sort";

  Pointer keys, order, work;
  Sym rows, length;
  bool descending = false;

  Fields fields() {
    return {{"keys", keys}, {"order", order},   {"work", work},
            {"rows", rows}, {"length", length}, {"descending", descending}};
  }
};

struct SelectRanked {
  static constexpr std::string_view kName = "select_ranked", kFamily = "sort";

  Pointer keys, ranks, places, work;
  Sym rows, length;

  Fields fields() {
    return {{"keys", keys}, {"ranks", ranks}, {"places", places},
            {"work", work}, {"rows", rows},   {"length", length}};
  }
};

struct SelectTop {
  static constexpr std::string_view kName = "select_top", kFamily = "top";

  Pointer keys, order;
  Sym rows, length;
  bool descending = false;
  Sym count;
  bool sorted = false;

  Fields fields() {
    return {{"keys", keys},     {"order", order},           {"rows", rows},
            {"length", length}, {"descending", descending}, {"count", count},
            {"sorted", sorted}};
  }
};

struct SortRecords {
  static constexpr std::string_view kName = "sort_records", kFamily = "sort";

  Pointer keys, order;
  Sym count, width;

  Fields fields() { return {{"keys", keys}, {"order", order}, {"count", count}, {"width", width}}; }
};

struct SearchRows {
  static constexpr std::string_view kName = "search_rows", kFamily = "sort";

  Pointer boundaries, values, places;
  Sym rows, length, count;
  bool right = false;

  Fields fields() {
    return {{"boundaries", boundaries}, {"values", values}, {"places", places}, {"rows", rows},
            {"length", length},         {"count", count},   {"right", right}};
  }
};

struct RunningTotal {
  static constexpr std::string_view kName = "running_total", kFamily = "running_total";

  Pointer input, output;
  Sym outer, length, inner;
  bool is_product = false;

  Sym flops() const { return outer * length * inner; }
  Fields fields() {
    return {{"input", input},   {"output", output}, {"outer", outer},
            {"length", length}, {"inner", inner},   {"is_product", is_product}};
  }
};

struct RealProduct {
  static constexpr std::string_view kName = "real_product", kFamily = "real_product";

  /// [outer, inner, m, k] and [outer, inner, k, n].
  Pointer a, b;
  Shape a_strides, b_strides;
  Pointer c;
  Sym c_row_stride, outer_batches, inner_batches, m, n, k;

  Sym flops() const { return 2 * outer_batches * inner_batches * m * n * k; }
  Fields fields() {
    const bool has_outer = outer_batches != 1, has_inner = inner_batches != 1;
    return {{"m", m},
            {"n", n},
            {"k", k},
            {"outer_batches", outer_batches, has_outer},
            {"inner_batches", inner_batches, has_inner},
            {"a", a},
            {"a_outer_stride", a_strides[0], has_outer},
            {"a_inner_stride", a_strides[1], has_inner},
            {"a_row_stride", a_strides[2]},
            {"a_column_stride", a_strides[3]},
            {"b", b},
            {"b_outer_stride", b_strides[0], has_outer},
            {"b_inner_stride", b_strides[1], has_inner},
            {"b_row_stride", b_strides[2]},
            {"b_column_stride", b_strides[3]},
            {"c", c},
            {"c_row_stride", c_row_stride}};
  }
};

struct FactorLu {
  static constexpr std::string_view kName = "factor_lu", kFamily = "linear_algebra";

  Pointer a, pivots, info;
  Sym matrices, rows, columns;

  Fields fields() {
    return {{"a", a},       {"pivots", pivots},  {"info", info}, {"matrices", matrices},
            {"rows", rows}, {"columns", columns}};
  }
};

struct FactorCholesky {
  static constexpr std::string_view kName = "factor_cholesky", kFamily = "linear_algebra";

  Pointer a, info;
  Sym matrices, size;

  Fields fields() { return {{"a", a}, {"info", info}, {"matrices", matrices}, {"size", size}}; }
};

struct SolveTriangular {
  static constexpr std::string_view kName = "solve_triangular", kFamily = "linear_algebra";

  Pointer a, b;
  Sym matrices, size, columns;
  bool is_upper = false, is_unit = false;

  Fields fields() {
    return {{"a", a},
            {"b", b},
            {"matrices", matrices},
            {"size", size},
            {"columns", columns},
            {"is_upper", is_upper},
            {"is_unit", is_unit}};
  }
};

struct ExchangeRows {
  static constexpr std::string_view kName = "exchange_rows", kFamily = "linear_algebra";
  static constexpr bool kCanFault = true;

  Pointer pivots, b;
  Sym matrices, count, rows, columns;
  bool is_undoing = false;

  Fields fields() {
    return {{"pivots", pivots},        {"b", b},       {"matrices", matrices},
            {"count", count},          {"rows", rows}, {"columns", columns},
            {"is_undoing", is_undoing}};
  }
};

struct FactorQr {
  static constexpr std::string_view kName = "factor_qr", kFamily = "reflections";

  Pointer a, scales, diagonal;
  Sym matrices, rows, columns;

  Fields fields() {
    return {{"a", a},       {"scales", scales},  {"diagonal", diagonal}, {"matrices", matrices},
            {"rows", rows}, {"columns", columns}};
  }
};

struct ApplyReflections {
  static constexpr std::string_view kName = "apply_reflections", kFamily = "reflections";

  Pointer vectors, scales, b;
  Sym matrices, count, rows, columns;
  bool is_adjoint = false, is_identity = false;

  Fields fields() {
    return {{"vectors", vectors},   {"scales", scales},         {"b", b},
            {"matrices", matrices}, {"count", count},           {"rows", rows},
            {"columns", columns},   {"is_adjoint", is_adjoint}, {"is_identity", is_identity}};
  }
};

struct DecomposeHermitian {
  static constexpr std::string_view kName = "decompose_hermitian", kFamily = "decompositions";

  Pointer a, values, vectors, work, band;
  Sym matrices, size;
  bool has_vectors = false;

  Fields fields() {
    return {
        {"a", a},       {"values", values},     {"vectors", vectors}, {"work", work},
        {"band", band}, {"matrices", matrices}, {"size", size},       {"has_vectors", has_vectors}};
  }
};

struct DecomposeSingular {
  static constexpr std::string_view kName = "decompose_singular", kFamily = "decompositions";

  Pointer a, values, left, right, work, band;
  Sym matrices, rows, columns, left_count;

  Fields fields() {
    return {{"a", a},
            {"values", values},
            {"left", left},
            {"right", right},
            {"work", work},
            {"band", band},
            {"matrices", matrices},
            {"rows", rows},
            {"columns", columns},
            {"left_count", left_count}};
  }
};

struct Exponentiate {
  static constexpr std::string_view kName = "exponentiate", kFamily = "matrix_exponential";

  Pointer a, work;
  Sym matrices, size;

  Fields fields() { return {{"a", a}, {"work", work}, {"matrices", matrices}, {"size", size}}; }
};

struct ByteFilter {
  static constexpr std::string_view kName = "filter_bytes", kFamily = "byte_filter";

  Pointer input, output, starts, counts, weights, fraction_bits;
  Sym outer, from, to, inner, width;

  Fields fields() {
    return {{"input", input},   {"output", output},   {"starts", starts},
            {"counts", counts}, {"weights", weights}, {"fraction_bits", fraction_bits},
            {"outer", outer},   {"from", from},       {"to", to},
            {"inner", inner},   {"width", width}};
  }
};

struct SuppressOverlaps {
  static constexpr std::string_view kName = "suppress_overlaps", kFamily = "boxes";

  Pointer boxes, order;
  Sym count;
  Expr threshold;
  Pointer kept, kept_count;

  Fields fields() {
    return {{"boxes", boxes},         {"order", order}, {"count", count},
            {"threshold", threshold}, {"kept", kept},   {"kept_count", kept_count}};
  }
};

}  // namespace ingot::compiler
