#include <ingot/index.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "compiler/ir/error.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/loops.h"

namespace ingot::compiler {
namespace {

Sym any_size(const char* name) { return Symbol::size(name, {0, Range::kInfinity}, 8); }

/// A random formula, beside its value at one point that is computed with plain integers.
struct Sample {
  Sym form;
  std::int64_t value;
};

Sample random_sample(std::mt19937& random, const std::vector<Sample>& leaves, int depth) {
  if (depth == 0) return leaves[random() % leaves.size()];
  const Sample a = random_sample(random, leaves, depth - 1);
  const Sample b = random_sample(random, leaves, static_cast<int>(random() % depth));
  const Sample& divisor = leaves[random() % 7];
  switch (random() % 9) {
    case 0:
      return {a.form - b.form, a.value - b.value};
    case 1:
      return {a.form * divisor.form, a.value * divisor.value};
    case 2:
      return {floor_div(a.form, divisor.form), ingot::floor_div(a.value, divisor.value)};
    case 3:
      return {mod(a.form, divisor.form), floor_mod(a.value, divisor.value)};
    case 4:
      return {min(a.form, b.form), std::min(a.value, b.value)};
    case 5:
      return {max(a.form, b.form), std::max(a.value, b.value)};
    case 6:
      return {a.form * divisor.form + b.form, a.value * divisor.value + b.value};
    default:
      return {a.form + b.form, a.value + b.value};
  }
}

TEST_CASE("simplification, ranges and proofs agree with plain arithmetic") {
  std::mt19937 random(1);
  const Symbol n = Symbol::size("n", {1, Range::kInfinity}, 5), m = Symbol::size("m", {1, 9}, 3);
  const Symbol i = Symbol::axis(n), j = Symbol::axis(m), k = Symbol::axis(4);
  for (int trial = 0; trial < 4000; ++trial) {
    const auto below = [&](std::int64_t limit) {
      return static_cast<std::int64_t>(random() % limit);
    };
    const std::int64_t n0 = 1 + below(12), m0 = 1 + below(9), i0 = below(n0), j0 = below(m0),
                       k0 = below(4);
    // The first seven are positive.
    const std::vector<Sample> leaves = {{n, n0},
                                        {m, m0},
                                        {2, 2},
                                        {4, 4},
                                        {12, 12},
                                        {n + 1, n0 + 1},
                                        {4 * Sym(m), 4 * m0},
                                        {i, i0},
                                        {j, j0},
                                        {k, k0},
                                        {-3, -3},
                                        {i * Sym(m) + j, i0 * m0 + j0},
                                        {4 * Sym(j) + k, 4 * j0 + k0}};
    const Sample a = random_sample(random, leaves, 3), b = random_sample(random, leaves, 2);
    INFO(to_string(a.form) << " and " << to_string(b.form));
    REQUIRE(substitute(a.form, {{n, n0}, {m, m0}, {i, i0}, {j, j0}, {k, k0}}).constant() ==
            a.value);
    REQUIRE(a.form.range().min <= a.value);
    REQUIRE(a.value <= a.form.range().max);
    REQUIRE((!known_le(a.form, b.form) || a.value <= b.value));
  }
}

TEST_CASE("reshapes cancel, with symbolic sizes too") {
  const Sym rows = any_size("rows"), columns = any_size("columns") + 1;
  const Symbol i = Symbol::axis(rows), j = Symbol::axis(columns), k = Symbol::axis(64);
  const Sym flat = (i * columns + j) * 64 + k;
  CHECK(floor_div(flat, columns * 64) == i);
  CHECK(mod(floor_div(flat, 64), columns) == j);
  CHECK(mod(flat, 64) == k);
  const Sym x = Symbol::axis(rows * columns * 64);
  CHECK((floor_div(x, columns * 64) * columns + mod(floor_div(x, 64), columns)) * 64 + mod(x, 64) ==
        x);
  CHECK(known_lt(flat, rows * columns * 64));
  CHECK_FALSE(known_lt(flat + 1, rows * columns * 64));
}

TEST_CASE("a product that multiplies out to too much is refused") {
  const auto multiply_sums = [] {
    Sym product = 1;
    for (int factor = 0; factor < 40; ++factor) product *= any_size("a") + any_size("b");
  };
  CHECK_THROWS_AS(multiply_sums(), UserError);
}

TEST_CASE("an upper bound replaces data-dependent sizes") {
  const Sym total = any_size("total");
  const Symbol kept = *any_size("kept").symbol();
  const auto limit = [&](Symbol s) { return s == kept ? std::optional(total) : std::nullopt; };
  CHECK(upper_bound(4 * Sym(kept) + 1, limit) == 4 * total + 1);
  CHECK(upper_bound(total - kept, limit) == total);
}

TEST_CASE("constants fold as their type computes") {
  CHECK(integer_value(constant(DType::kInt8, 127) + 1.0) == -128);
  CHECK(integer_value(constant(DType::kUInt8, 0) - 1.0) == 255);
  CHECK(real_value(constant(DType::kFloat16, 2049)) == 2048);
  CHECK(real_value(constant(DType::kFloat32, 0x1p24) + 1.0) == 0x1p24);
  CHECK_FALSE(is_true(equal(constant(DType::kFloat32, NAN), constant(DType::kFloat32, NAN))));
}

TEST_CASE("substitution reaches into indirect indices and the extents of reductions") {
  Buffer ids{"ids", DType::kInt64, {8}}, table{"table", DType::kFloat32, {100}};
  const Symbol i = Symbol::axis(8), k = Symbol::axis(i + 2);
  const Expr sum = reduce(Reduction::kSum, {k}, load(&table, as_index(load(&ids, i), 90) + k));
  CHECK(sum->symbols == SymbolSet{i});
  const Expr fixed = substitute(sum, {{i, 3}});
  CHECK(fixed->symbols.empty());
  CHECK(fixed->axes[0]->extent == Sym(5));
  CHECK(loads_in(fixed).front() == load(&ids, 3));
}

TEST_CASE("a shape gives its parts, and throws for a dimension that it lacks") {
  const Shape shape = {2, 3, 5};
  CHECK(shape.first(0).empty());
  CHECK(shape.last(2) == Shape{3, 5});
  CHECK(shape.without_first(3).empty());
  CHECK(shape.without_last(1) == Shape{2, 3});
  CHECK_THROWS_AS(shape[3], std::out_of_range);
  CHECK_THROWS_AS(shape.first(-1), std::out_of_range);
  CHECK_THROWS_AS(shape.last(4), std::out_of_range);
  CHECK_THROWS_AS(Shape().back(), std::out_of_range);
  CHECK_THROWS_AS(Expr() + 1.0, InternalError);
}

}  // namespace
}  // namespace ingot::compiler
