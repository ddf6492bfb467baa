// Determinants, inverses and linear systems, through the LU and Cholesky factorizations.
#include <limits>

#include "compiler/operators/rules/formulas.h"
#include "compiler/operators/rules/matrices.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

/// Each matrix's reduction of `term(diagonal element, its position among all)`.
Tensor over_diagonal(Builder& build, Reduction reduction, DType dtype, const Tensor& a,
                     const std::function<Expr(Expr, const Indices&)>& term) {
  return build.realize({dtype, batch_of(a), [&](const Indices& matrix) {
                          return reduce_over(reduction, {a.size(-1)}, [&](const Indices& k) {
                            return term(a.at(joined(matrix, {k[0], k[0]})), joined(matrix, k));
                          });
                        }});
}

/// `info` is LAPACK's: zero for each matrix that is in order.
void require_success(Builder& build, const Tensor& info, const std::string& message) {
  const Tensor failed(DType::kBool, info.shape(),
                      [&](const Indices& index) { return ~is_zero(info.at(index)); });
  const Tensor any = reduce(Reduction::kMaximum, failed, all_dims(info.rank()), false);
  build.expect(~build.realize(any).at({}), message);
}

/// The operators whose names end in _ex return `info`, and raise only when asked to.
void check(Operator& op, const Tensor& info, const std::string& message) {
  if (!op.name().ends_with("_ex") || op.flag("check_errors"))
    require_success(op.build, info, message);
}

struct Factors {
  Tensor lu, pivots, info;
};

Factors factor_lu(Builder& build, const Tensor& a) {
  const Shape batch = batch_of(a);
  const Strided pivots =
      build.allocate(DType::kInt32, joined(batch, {min(a.size(-2), a.size(-1))}));
  const Strided lu = working_copy(build, a);
  if (a.elements() == 0)
    return {lu.tensor(), pivots.tensor(), full(DType::kInt32, batch, integer(0))};
  const Strided info = build.allocate(DType::kInt32, batch);
  build.call(FactorLu{lu.updating(), pivots.writing(), info.writing(), element_count(batch),
                      a.size(-2), a.size(-1)});
  return {lu.tensor(), pivots.tensor(), info.tensor()};
}

Factors factor_square(Builder& build, const Tensor& a) {
  require_square(build, a);
  return factor_lu(build, a);
}

/// Right-hand sides, which become the solutions one step at a time.
class System {
 public:
  /// `b` is broadcast to the batch of `a`, and the operands of each step to both.
  System(Builder& build, const Tensor& a, const Tensor& b)
      : build_(build),
        batch_(build.broadcast_shape({full(a.dtype(), batch_of(a), boolean(false)),
                                      full(a.dtype(), batch_of(b), boolean(false))})),
        rows_(b.size(-2)),
        columns_(b.size(-1)),
        x_(working_copy(build, build.broadcast(b, joined(batch_, {rows_, columns_})))) {}

  System& solve(const Tensor& a, bool is_upper, bool is_unit = false) {
    require_square(build_, a);
    build_.require_equal(a.size(-1), rows_, "the sizes of a linear system must match");
    if (is_empty()) return *this;
    build_.call(
        SolveTriangular{build_.dense(build_.broadcast(a, joined(batch_, {rows_, rows_}))).reading(),
                        x_.updating(), element_count(batch_), rows_, columns_, is_upper, is_unit});
    return *this;
  }

  System& exchange_rows(const Tensor& pivots, bool is_undoing) {
    const Sym count = pivots.size(-1);
    build_.require(less_equal(count, rows_), "there must not be more pivots than rows");
    if (is_empty() || count == 0) return *this;
    build_.call(
        ExchangeRows{build_.dense(build_.broadcast(pivots, joined(batch_, {count}))).reading(),
                     x_.updating(), element_count(batch_), count, rows_, columns_, is_undoing});
    return *this;
  }

  Tensor solution() const { return x_.tensor(); }

 private:
  bool is_empty() const { return element_count(x_.shape) == 0; }

  Builder& build_;
  Shape batch_;
  Sym rows_, columns_;
  Strided x_;
};

/// Solves A X = B, or X A = B if not `is_left`. A is P L U, or the adjoint of that.
Tensor solve_lu(Builder& build, const Factors& a, const Tensor& b, bool is_left = true,
                bool is_adjoint = false) {
  if (!is_left) return adjoint(solve_lu(build, a, adjoint(b), true, !is_adjoint));
  System system(build, a.lu, b);
  if (is_adjoint) {
    system.solve(adjoint(a.lu), false).solve(adjoint(a.lu), true, true);
    return system.exchange_rows(a.pivots, true).solution();
  }
  system.exchange_rows(a.pivots, false);
  return system.solve(a.lu, false, true).solve(a.lu, true).solution();
}

/// The product of `factor` over the diagonal of U, negated for each exchange of rows.
Tensor signed_product(Builder& build, const Factors& a, Expr (*factor)(Expr)) {
  return over_diagonal(
      build, Reduction::kProduct, a.lu.dtype(), a.lu, [&](Expr x, const Indices& at) {
        const Expr stayed = equal(cast(DType::kInt64, a.pivots.at(at)), integer(at.back() + 1));
        return select(stayed, factor(x), -factor(x));
      });
}

Results determinant(Operator& op) {
  return signed_product(op.build, factor_square(op.build, op.self()), [](Expr x) { return x; });
}

Results signed_log_determinant(Operator& op) {
  const Factors a = factor_square(op.build, op.self());
  return {signed_product(op.build, a, sign),
          over_diagonal(op.build, Reduction::kSum, real_type(op.dtype()), a.lu,
                        [](Expr x, const Indices&) { return math("log", magnitude(x)); })};
}

Results log_determinant(Operator& op) {
  return op.build.map(
      op.dtype(), signed_log_determinant(op).tensors, [](const std::vector<Expr>& parts) {
        const Expr sign = parts[0], size = cast(sign.dtype(), parts[1]);
        if (is_complex(sign.dtype())) return math("log", sign) + size;
        return select(is_negative(sign),
                      number_like(size, std::numeric_limits<double>::quiet_NaN()), size);
      });
}

Tensor invert(Builder& build, const Factors& a) {
  return solve_lu(build, a, identity(a.lu.dtype(), {}, a.lu.size(-1)));
}

constexpr const char* kSingular = "the matrix is singular";

Results inverse(Operator& op) {
  const Factors a = factor_square(op.build, op.self());
  check(op, a.info, kSingular);
  return {invert(op.build, a), a.info};
}

Results solve(Operator& op) {
  const Tensor b = op.tensor("B");
  const Factors a = factor_square(op.build, op.self());
  check(op, a.info, kSingular);
  const bool is_vector = b.rank() == 1 || std::ssize(op.shape()) < a.lu.rank();
  Tensor x = solve_lu(op.build, a, is_vector ? unsqueeze(b, b.rank()) : b, op.flag("left"));
  if (is_vector) x = select(x, x.rank() - 1, 0);
  if (op.name() == "_linalg_solve_ex") return {x, a.lu, a.pivots, a.info};
  return {x, a.info};
}

/// `dims` move to the end, where the dimensions of the unknowns are.
Results tensor_solve(Operator& op) {
  const Tensor b = op.tensor("other");
  Dims order = all_dims(op.self().rank());
  for (const int dim : op.has("dims") ? op.dims("dims", op.self().rank()) : Dims()) {
    std::erase(order, dim);
    order.push_back(dim);
  }
  const Sym size = element_count(op.shape());
  op.build.require_equal(b.elements(), size, "the sizes of a linear system must match");
  op.build.require_equal(op.self().elements(), size * size, "the matrix must be square");
  const Factors a = factor_lu(op.build, reshape(permute(op.self(), order), {size, size}));
  check(op, a.info, kSingular);
  return reshape(solve_lu(op.build, a, reshape(b, {size, 1})), op.shape());
}

Results tensor_inverse(Operator& op) {
  const Sym size = element_count(op.self().shape().first(op.integer("ind")));
  op.build.require_equal(op.self().elements(), size * size, "the matrix must be square");
  const Factors a = factor_lu(op.build, reshape(op.self(), {size, size}));
  check(op, a.info, kSingular);
  return reshape(invert(op.build, a), op.shape());
}

Factors factor_argument(Operator& op) {
  if (!op.flag("pivot")) decline("PyTorch needs pivoting on the CPU");
  return factor_lu(op.build, op.self());
}

Results lu_factor(Operator& op) {
  const auto [lu, pivots, info] = factor_argument(op);
  if (op.name() != "_lu_with_info") check(op, info, kSingular);
  return {lu, pivots, info};
}

/// P, L and U.
Results unpack(Builder& build, const Tensor& lu, const Tensor& pivots) {
  const Sym rows = lu.size(-2), count = min(rows, lu.size(-1));
  return {System(build, lu, identity(lu.dtype(), {}, rows)).exchange_rows(pivots, true).solution(),
          triangle(narrow(lu, lu.rank() - 1, 0, count), false, true),
          triangle(narrow(lu, lu.rank() - 2, 0, count), true)};
}

Results lu_unpack(Operator& op) {
  const Tensor lu = op.build.reused(op.self()), nothing = full(lu.dtype(), {0}, integer(0));
  const Tensor pivots =
      op.flag("unpack_pivots") ? op.tensor("LU_pivots") : full(DType::kInt32, {0}, integer(0));
  const std::vector<Tensor> parts = unpack(op.build, lu, pivots).tensors;
  return {op.flag("unpack_pivots") ? parts[0] : nothing,
          op.flag("unpack_data") ? parts[1] : nothing, op.flag("unpack_data") ? parts[2] : nothing};
}

Results solve_triangular(Operator& op) {
  const bool is_left = op.flag("left");
  const auto oriented = [&](const Tensor& tensor) { return is_left ? tensor : transposed(tensor); };
  const Tensor a = oriented(op.self());
  System system(op.build, a, oriented(op.tensor("B")));
  return oriented(
      system.solve(a, op.flag("upper") == is_left, op.flag("unitriangular")).solution());
}

Results triangular_solve(Operator& op) {
  const Tensor a = op.build.reused(op.tensor("A"));
  const bool is_transposed = op.flag("transpose");
  System system(op.build, a, op.self());
  system.solve(is_transposed ? transposed(a) : a, op.flag("upper") != is_transposed,
               op.flag("unitriangular"));
  return {system.solution(), op.is_used(1) ? op.build.broadcast(a, op.shape(1)) : Tensor()};
}

/// The operators on Cholesky factors take either triangle; this swaps one for the upper one.
Tensor as_upper(Operator& op, const Tensor& a) { return op.flag("upper") ? a : adjoint(a); }

Results cholesky(Operator& op) {
  const Tensor a = op.self();
  require_square(op.build, a);
  if (a.elements() == 0) return {a, full(DType::kInt32, batch_of(a), integer(0))};
  const Strided factor = working_copy(op.build, triangle(as_upper(op, a), true));
  const Strided info = op.build.allocate(DType::kInt32, batch_of(a));
  op.build.call(
      FactorCholesky{factor.updating(), info.writing(), element_count(info.shape), a.size(-1)});
  check(op, info.tensor(), "the matrix is not positive-definite");
  return {as_upper(op, triangle(factor.tensor(), true)), info.tensor()};
}

Tensor solve_cholesky(Operator& op, const Tensor& factor, const Tensor& b) {
  const Tensor upper = as_upper(op, op.build.reused(factor));
  return System(op.build, upper, b).solve(adjoint(upper), false).solve(upper, true).solution();
}

Results cholesky_inverse(Operator& op) {
  const Tensor factor = op.build.reused(op.self());
  require_success(op.build,
                  over_diagonal(op.build, Reduction::kMaximum, DType::kBool, factor,
                                [](Expr x, const Indices&) { return is_zero(x); }),
                  kSingular);
  return solve_cholesky(op, factor, identity(factor.dtype(), {}, factor.size(-1)));
}

Results matrix_power(Operator& op) {
  Tensor square = op.self(), result;
  require_square(op.build, square);
  const std::int64_t exponent = op.integer("n");
  if (exponent == 0) return identity(square.dtype(), batch_of(square), square.size(-1));
  if (exponent < 0) square = inverse(op).tensors[0];
  for (std::int64_t rest = exponent; rest != 0; rest /= 2) {
    square = op.build.reused(square);
    if (rest % 2 != 0) result = result ? matmul(op.build, result, square) : square;
    if (rest / 2 != 0) square = matmul(op.build, square, square);
  }
  return result;
}

}  // namespace

void add_linear_algebra_rules(OperatorTable& table) {
  table.add("det linalg_det _linalg_det", determinant);
  table.add("slogdet linalg_slogdet _linalg_slogdet", signed_log_determinant);
  table.add("logdet", log_determinant);
  table.add("inverse linalg_inv linalg_inv_ex", inverse);
  table.add("linalg_solve linalg_solve_ex _linalg_solve_ex", solve);
  table.add("linalg_tensorinv", tensor_inverse);
  table.add("linalg_tensorsolve", tensor_solve);
  table.add("linalg_lu_factor linalg_lu_factor_ex _lu_with_info", lu_factor);
  table.add("linalg_lu", [](Operator& op) {
    const Factors a = factor_argument(op);
    return unpack(op.build, a.lu, a.pivots);
  });
  table.add("lu_unpack", lu_unpack);
  table.add("linalg_lu_solve", [](Operator& op) {
    return solve_lu(op.build, {op.build.reused(op.self()), op.tensor("pivots")}, op.tensor("B"),
                    op.flag("left"), op.flag("adjoint"));
  });
  table.add("lu_solve", [](Operator& op) {
    return solve_lu(op.build, {op.build.reused(op.tensor("LU_data")), op.tensor("LU_pivots")},
                    op.self());
  });
  table.add("linalg_solve_triangular", solve_triangular);
  table.add("triangular_solve", triangular_solve);
  table.add("cholesky linalg_cholesky linalg_cholesky_ex", cholesky);
  table.add("cholesky_solve",
            [](Operator& op) { return solve_cholesky(op, op.tensor("input2"), op.self()); });
  table.add("cholesky_inverse", cholesky_inverse);
  table.add("matrix_power linalg_matrix_power", matrix_power);
  table.add("_linalg_check_errors", [](Operator& op) {
    require_success(op.build, op.self(), op.text("api_name") + " cannot factor its matrix");
    return Results();
  });
}

}  // namespace ingot::compiler
