// The QR, eigenvalue and singular value decompositions, what rests on them, and the exponential.
// The kernels of the first three store matrices by columns.
#include <limits>

#include "compiler/operators/rules/matrices.h"
#include "compiler/operators/rules/reductions.h"

namespace ingot::compiler {
namespace {

Tensor first_columns(const Tensor& a, Sym count) { return narrow(a, a.rank() - 1, 0, count); }
Tensor nothing(DType dtype) { return full(dtype, {0}, integer(0)); }

/// LAPACK's geqrf: R, with the vectors of Q's reflections below it, and their scales.
struct Reflected {
  Tensor packed, scales;
};

Reflected factor_qr(Builder& build, const Tensor& a) {
  const Sym steps = min(a.size(-2), a.size(-1));
  const Strided columns = working_copy(build, transposed(a));
  const Strided scales = build.allocate(a.dtype(), joined(batch_of(a), {steps})),
                diagonal = build.allocate(a.dtype(), scales.shape);
  if (a.elements() == 0) return {a, scales.tensor()};
  build.call(FactorQr{columns.updating(), scales.writing(), diagonal.writing(),
                      element_count(batch_of(a)), a.size(-2), a.size(-1)});
  const Tensor rest = transposed(columns.tensor());
  return {{a.dtype(), a.shape(),
           [&](const Indices& index) {
             return branch(equal(index.last(2)[0], index.back()),
                           diagonal.at(index.without_last(1)), rest.at(index));
           }},
          scales.tensor()};
}

/// Q B or Q* B. Without a `b`, the first `columns` of Q.
Tensor reflect(Builder& build, const Reflected& q, const Tensor& b, Sym columns,
               bool is_adjoint = false) {
  const Shape batch = batch_of(q.packed);
  const Sym rows = q.packed.size(-2), count = q.scales.size(-1);
  build.require(less_equal(count, min(rows, q.packed.size(-1))) &
                    less_equal(b ? 0 : columns, rows) & equal(b ? b.size(-2) : rows, rows),
                "the reflections must fit the matrix");
  const Strided result = working_copy(
      build, transposed(b ? build.broadcast(b, joined(batch, {rows, columns}))
                          : first_columns(identity(q.packed.dtype(), batch, rows), columns)));
  if (element_count(result.shape) * count == 0) return transposed(result.tensor());
  const Tensor vectors = transposed(triangle(first_columns(q.packed, count), false, true));
  build.call(ApplyReflections{
      build.dense(vectors).reading(),
      build.dense(build.broadcast(q.scales, joined(batch, {count}))).reading(), result.updating(),
      element_count(batch), count, rows, columns, is_adjoint, !b});
  return transposed(result.tensor());
}

Results qr(Operator& op) {
  const Reflected factors = factor_qr(op.build, op.self());
  const Sym count = op.shape(1).last(2)[0];
  op.build.require(less_equal(count, op.self().size(-2)),
                   "R must not have more rows than the matrix");
  const Tensor r = triangle(narrow(factors.packed, op.self().rank() - 2, 0, count), true);
  if (op.has("mode") && op.text("mode") == "r") return {nothing(op.dtype()), r};
  return {op.is_used(0) ? reflect(op.build, factors, {}, count) : Tensor(), r};
}

Results multiply_by_q(Operator& op) {
  const bool is_left = op.flag("left");
  const Tensor b = is_left ? op.tensor("input3") : adjoint(op.tensor("input3"));
  const Tensor product = reflect(op.build, {op.self(), op.tensor("input2")}, b, b.size(-1),
                                 op.flag("transpose") == is_left);
  return is_left ? product : adjoint(product);
}

Strided finite_columns(Builder& build, const Tensor& a) {
  const Strided columns = working_copy(build, transposed(a));
  const Tensor all = reshape(map_elements(columns.tensor(), is_finite), {a.elements()});
  build.require(build.realize(reduce(Reduction::kMinimum, all, {0}, false)).body(),
                "a matrix to be decomposed must be finite");
  return columns;
}

/// left * diag(values) * adjoint(right). The vectors are absent unless they were asked for.
struct Spectrum {
  Tensor left, values, right;
};

Spectrum decompose_hermitian(Builder& build, const Tensor& given, bool is_upper, bool has_vectors) {
  require_square(build, given);
  const Tensor a = build.reused(given), mirrored = adjoint(a);
  const Strided columns = finite_columns(
      build, {a.dtype(), a.shape(), [&](const Indices& index) {
                const Sym row = index.last(2)[0], column = index.back();
                const Expr x = select(is_upper ? less(row, column) : less(column, row), a.at(index),
                                      mirrored.at(index));
                return is_complex(a.dtype())
                           ? select(equal(row, column), cast(a.dtype(), real_part(x)), x)
                           : x;
              }});
  const Sym size = a.size(-1), matrices = element_count(batch_of(a));
  const Strided values = build.allocate(real_type(a.dtype()), a.shape().without_last(1));
  const Strided vectors = build.allocate(a.dtype(), has_vectors ? a.shape() : Shape());
  if (a.elements() != 0) {
    build.call(DecomposeHermitian{columns.updating(), values.writing(), vectors.writing(),
                                  build.allocate(a.dtype(), values.shape).writing(),
                                  build.allocate(DType::kFloat64, {matrices, 6, size}).writing(),
                                  matrices, size, has_vectors});
  }
  const Tensor basis = has_vectors ? transposed(vectors.tensor()) : Tensor();
  return {basis, values.tensor(), basis};
}

enum class Vectors : std::uint8_t { kNone, kThin, kFull };

/// The kernel takes no wide matrices. So a wide one gives way to its adjoint, also where only a
/// call knows which it is.
Spectrum decompose_singular(Builder& build, const Tensor& given, Vectors wanted) {
  const Tensor a = build.reused(given), flipped = adjoint(a);
  const Shape batch = batch_of(a);
  const Sym m = a.size(-2), n = a.size(-1), rows = max(m, n), columns = min(m, n);
  const Expr is_tall = less_equal(n, m);
  const auto either = [&](const Tensor& if_tall, const Tensor& if_wide, Sym height, Sym width) {
    return Tensor(a.dtype(), joined(batch, {height, width}), [&](const Indices& index) {
      return branch(is_tall, if_tall.at(index), if_wide.at(index));
    });
  };
  const Strided tall = finite_columns(build, either(a, flipped, rows, columns));
  const Sym count = wanted == Vectors::kNone ? 0 : wanted == Vectors::kThin ? columns : rows;
  const Sym matrices = element_count(batch);
  const auto memory = [&](DType dtype, const Shape& each) {
    return build.allocate(dtype, element_count(each) == 0 ? Shape() : joined(batch, each));
  };
  const Strided values = build.allocate(real_type(a.dtype()), joined(batch, {columns}));
  const Strided left = memory(a.dtype(), {count, rows}),
                right = memory(a.dtype(), {count == 0 ? 0 : columns, columns});
  if (a.elements() == 0) {
    return {first_columns(identity(a.dtype(), batch, m), min(count, m)), values.tensor(),
            first_columns(identity(a.dtype(), batch, n), min(count, n))};
  }
  build.call(DecomposeSingular{tall.updating(), values.writing(), left.writing(), right.writing(),
                               memory(a.dtype(), {columns, columns + 2}).writing(),
                               memory(DType::kFloat64, {6, columns}).writing(), matrices, rows,
                               columns, count});
  if (wanted == Vectors::kNone) return {{}, values.tensor(), {}};
  const Tensor u = transposed(left.tensor()), v = transposed(right.tensor());
  const bool is_full = wanted == Vectors::kFull;
  return {either(u, v, m, is_full ? m : columns), values.tensor(),
          either(v, u, n, is_full ? n : columns)};
}

Results eigh(Operator& op) {
  const bool has_vectors = op.name() == "linalg_eigh" || op.flag("compute_v");
  const bool is_upper = op.text("UPLO") == "U" || op.text("UPLO") == "u";
  const Spectrum a =
      decompose_hermitian(op.build, op.self(), is_upper, has_vectors && op.is_used(1));
  return {a.values, has_vectors ? a.left : nothing(op.self().dtype())};
}

Results svd(Operator& op) {
  const bool is_old = op.name() == "svd",
             is_full = is_old ? !op.flag("some") : op.flag("full_matrices");
  if (op.has("compute_uv") && !op.flag("compute_uv")) {
    return {full(op.dtype(0), op.shape(0), integer(0)),
            decompose_singular(op.build, op.self(), Vectors::kNone).values,
            full(op.dtype(2), op.shape(2), integer(0))};
  }
  if (!op.is_used(0) && !op.is_used(2))
    return {{}, decompose_singular(op.build, op.self(), Vectors::kNone).values, {}};
  const Spectrum a =
      decompose_singular(op.build, op.self(), is_full ? Vectors::kFull : Vectors::kThin);
  return {a.left, a.values, is_old ? a.right : adjoint(a.right)};
}

Spectrum spectrum_of(Operator& op, Vectors wanted) {
  return op.flag("hermitian")
             ? decompose_hermitian(op.build, op.self(), false, wanted != Vectors::kNone)
             : decompose_singular(op.build, op.self(), wanted);
}

/// Whether each value counts as other than zero, by the operator's tolerances.
Tensor significant(Operator& op, const Tensor& values) {
  const auto tolerance = [&](const char* name, const char* old_name) {
    const Tensor given = op.optional_tensor(op.has(name) ? name : old_name);
    return given ? unsqueeze(given, given.rank()) : given;
  };
  const Tensor sizes = map_elements(values, magnitude), a = op.self();
  const Tensor largest =
      op.build.realize(reduce(Reduction::kMaximum, sizes, {values.rank() - 1}, true));
  const double unit = values.dtype() == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                        : std::numeric_limits<float>::epsilon();
  return map_as(op.build, DType::kFloat64,
                {sizes, largest, tolerance("atol", "tol"), tolerance("rtol", "rcond")},
                [&](Expr size, Expr most, Expr absolute, Expr relative) {
                  if (!absolute) absolute = number_like(size, 0);
                  if (!relative) {
                    relative =
                        zero_where(is_positive(absolute) | boolean(op.has("tol")),
                                   cast(size.dtype(), integer(max(a.size(-2), a.size(-1)))) * unit);
                  }
                  // LAPACK's solvers take a negative ratio for the rounding error.
                  if (op.name() == "linalg_lstsq")
                    relative = select(is_negative(relative), number_like(size, unit), relative);
                  return less(maximum(absolute, relative * most), size);
                });
}

Tensor count_along_last(const Tensor& flags) {
  return sum_of(convert(flags, DType::kInt64), {flags.rank() - 1});
}

/// right * diag(1 / values), with zeros for the values that are not kept.
Tensor divided_vectors(Builder& build, const Spectrum& a, const Tensor& kept) {
  const Tensor inverses = build.realize(
      map_each(build, a.values.dtype(), {a.values, kept},
               [](Expr value, Expr is_kept) { return zero_where(~is_kept, 1.0 / value); }));
  return map_as(build, a.right.dtype(), {a.right, unsqueeze(inverses, inverses.rank() - 1)},
                [](Expr x, Expr by) { return x * by; });
}

Results pseudoinverse(Operator& op) {
  const Spectrum a = spectrum_of(op, Vectors::kThin);
  return matmul(op.build, divided_vectors(op.build, a, significant(op, a.values)), adjoint(a.left));
}

/// Every driver gets the solution of least norm, from the singular values.
Results least_squares(Operator& op) {
  Builder& build = op.build;
  const Tensor matrix = build.reused(op.self()), given = build.reused(op.tensor("b"));
  const bool is_vector = given.rank() < matrix.rank();
  const Tensor b = is_vector ? unsqueeze(given, given.rank()) : given;
  const Spectrum a = decompose_singular(build, matrix, Vectors::kThin);
  const bool has_full_rank = op.has("driver") && op.text("driver") == "gels";
  const Tensor kept = has_full_rank ? full(DType::kBool, a.values.shape(), boolean(true))
                                    : significant(op, a.values);
  const Tensor x =
      matmul(build, divided_vectors(build, a, kept), matmul(build, adjoint(a.left), b));
  const auto unless_empty = [&](int result, const std::function<Tensor()>& make) {
    if (!op.is_used(result)) return Tensor();
    const Shape& shape = op.shape(result);
    return element_count(shape) == 0 ? full(op.dtype(result), shape, integer(0))
                                     : build.broadcast(make(), shape);
  };
  const auto residuals = [&] {
    const Tensor all = reduce(Reduction::kMinimum, kept, all_dims(kept.rank()), false);
    build.expect(build.realize(all).body(),
                 "there are no residuals unless the matrix has full rank");
    return sum_of(
        map_as(build, x.dtype(), {matmul(build, matrix, x), b},
               [](Expr fitted, Expr wanted) { return squared_magnitude(fitted - wanted); }),
        {x.rank() - 2});
  };
  return {is_vector ? select(x, x.rank() - 1, 0) : x, unless_empty(1, residuals),
          unless_empty(2, [&] { return count_along_last(kept); }),
          unless_empty(3, [&] { return a.values; })};
}

Results matrix_exponential(Operator& op) {
  const Tensor a = widen(op.self());
  require_square(op.build, a);
  if (a.size(-1) == 1 || a.elements() == 0)
    return map_elements(a, [](Expr x) { return math("exp", x); });
  const Strided result = working_copy(op.build, a);
  op.build.call(Exponentiate{result.updating(),
                             op.build.allocate(a.dtype(), {5 * a.elements()}).writing(),
                             element_count(batch_of(a)), a.size(-1)});
  return result.tensor();
}

}  // namespace

Tensor singular_values(Builder& build, const Tensor& a) {
  return decompose_singular(build, a, Vectors::kNone).values;
}

void add_decomposition_rules(OperatorTable& table) {
  table.add("qr linalg_qr", qr);
  table.add("geqrf", [](Operator& op) {
    const auto [packed, scales] = factor_qr(op.build, op.self());
    return Results{packed, scales};
  });
  table.add("linalg_householder_product orgqr", [](Operator& op) {
    return reflect(op.build, {op.self(), op.tensor(op.node.arguments.at(1).name)}, {},
                   op.self().size(-1));
  });
  table.add("ormqr", multiply_by_q);
  table.add("linalg_eigh _linalg_eigh linalg_eigvalsh", eigh);
  table.add("svd linalg_svd _linalg_svd", svd);
  table.add("linalg_svdvals", [](Operator& op) { return spectrum_of(op, Vectors::kNone).values; });
  table.add("linalg_pinv pinverse", pseudoinverse);
  table.add("linalg_matrix_rank", [](Operator& op) {
    return count_along_last(significant(op, spectrum_of(op, Vectors::kNone).values));
  });
  table.add("linalg_lstsq", least_squares);
  table.add("matrix_exp linalg_matrix_exp", matrix_exponential);
}

}  // namespace ingot::compiler
