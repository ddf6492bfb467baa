// The evaluator, the weight encoder and the tracing of composite operators.
#include <ingot/cpu/winograd_matrices.h>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "compiler/aten/decompose.h"
#include "compiler/aten/evaluator.h"
#include "compiler/aten/weights.h"
#include "tests/compiler/model_builder.h"

namespace ingot::compiler::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

Floats evaluate(ModelBuilder& b, const std::vector<HostTensor>& inputs) {
  return floats(Evaluator(b.model).call(b.method(), inputs).outputs.at(0).bytes);
}

TEST_CASE("The evaluator solves for symbols and checks them") {
  ModelBuilder b;
  const Symbol n = Symbol::size("n", {1, 3}, 2);
  b.method().signature.symbols = {n};
  b.output(b.binary("mul", b.input({2 * Sym(n) + 1}), integer(n)));

  CHECK(evaluate(b, {host({5}, {1, 2, 3, 4, 5})}) == Floats{2, 4, 6, 8, 10});
  CHECK_THROWS_WITH(evaluate(b, {host({4}, Floats(4))}), ContainsSubstring("does not fit"));
  CHECK_THROWS_WITH(evaluate(b, {host({9}, Floats(9))}), ContainsSubstring("n is 4"));
  CHECK_THROWS_WITH(evaluate(b, {}), ContainsSubstring("takes 1 inputs"));
}

TEST_CASE("The evaluator binds sizes that depend on data") {
  ModelBuilder b;
  const Symbol count = Symbol::size("count", {0, 4}, 2);
  b.node("aten.nonzero.default", {{"self", b.input({4})}}, {b.value({count, 1}, DType::kInt64)});
  b.output(b.call("ones.default", {count + 1}, {{"size", ints({count + 1})}}));

  CHECK(evaluate(b, {host({4}, {1, 0, 2, 3})}) == Floats(4, 1));
  CHECK(evaluate(b, {host({4}, Floats(4))}) == Floats(1, 1));
}

TEST_CASE("The evaluator keeps state, and leaves the archive's bytes alone") {
  ModelBuilder b;
  Value* x = b.input({2});
  b.output(b.binary("add_", b.stored({2}, {10, 20}), x));
  Evaluator evaluator(b.model);
  evaluator.call(b.method(), {host({2}, {1, 2})});

  CHECK(floats(evaluator.call(b.method(), {host({2}, {1, 2})}).outputs[0].bytes) == Floats{12, 24});
  CHECK(floats(b.model.tensors[0].storage) == Floats{10, 20});
}

TEST_CASE("The evaluator scans") {
  ModelBuilder b;
  Value* rows = b.input({3, 1});
  Value* first = b.stored({1}, {10});
  Value *total = b.value({1}), *row = b.value({1}), *stacked = b.value({3, 1});
  Graph* body =
      b.region({total, row}, [&] { return std::vector{b.binary("add", total, row), total}; });
  b.node("ingot.scan",
         {{"carried", std::vector{first}}, {"sliced", std::vector{rows}}, {"body", body}},
         {b.value({1}), stacked});
  b.output(stacked);

  CHECK(evaluate(b, {host({3, 1}, {1, 2, 3})}) == Floats{10, 11, 13});
}

TEST_CASE("An operator that raises is named with its line") {
  ModelBuilder b;
  b.output(b.call("select.int", {},
                  {{"self", b.input({2})}, {"dim", integer(0)}, {"index", integer(5)}}));

  CHECK_THROWS_WITH(evaluate(b, {host({2}, {1, 2})}),
                    ContainsSubstring("model.py:7") && ContainsSubstring("out of range"));
}

Floats encode(const Model& model, Weight weight) {
  Buffer buffer;
  weight.buffer = &buffer;
  Floats encoded;
  encode_weights(model, {weight}, [&](std::size_t, auto bytes) { encoded = floats(bytes); });
  return encoded;
}

TEST_CASE("Only the needed part of the weights graph is computed") {
  ModelBuilder b;
  Value* table = b.stored({2, 3}, {1, 2, 3, 4, 5, 6});
  b.graph = &b.model.weights;
  b.node("unknown.operator.default", {{"self", table}}, {b.value({1})});
  Value* turned = b.call("t.default", {3, 2}, {{"self", b.binary("mul", table, integer(10))}});

  CHECK(encode(b.model, {.source = turned, .sizes = {2}, .strides = {3}, .offset = 1}) ==
        Floats{40, 30});
}

TEST_CASE("Panels are 16 columns wide and padded with zeros") {
  constexpr std::int64_t kRows = 3, kColumns = 18;
  const Floats elements = ripple(2 * kColumns * kRows);
  ModelBuilder b;
  const Floats packed = encode(b.model, {.source = b.stored({2, kColumns, kRows}, elements),
                                         .sizes = {2, kRows, kColumns},
                                         .strides = {kColumns * kRows, 1, kRows},
                                         .encoding = Encoding::kPanels,
                                         .matrices = 2,
                                         .rows = kRows,
                                         .columns = kColumns});
  Floats expected(2 * 2 * kRows * 16);
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    const std::int64_t row = i % kRows, column = i / kRows % kColumns,
                       matrix = i / kRows / kColumns;
    expected[((matrix * 2 + column / 16) * kRows + row) * 16 + column % 16] = elements[i];
  }
  CHECK(packed == expected);
}

TEST_CASE("Winograd filters are stored as G g G'") {
  const Floats filter = ripple(9);
  ModelBuilder b;
  Weight weight{.source = b.stored({9}, filter), .sizes = {9}, .strides = {1}, .matrices = 9};
  for (const int tile : {2, 4}) {
    weight.encoding = tile == 2 ? Encoding::kWinograd2 : Encoding::kWinograd4;
    const Floats packed = encode(b.model, weight);
    const int side = tile + 2;
    REQUIRE(std::ssize(packed) == side * side * 16);
    for (int point = 0; point < side * side; ++point) {
      double expected = 0;
      for (int tap = 0; tap < 9; ++tap) {
        expected += winograd_g(tile, point / side, tap / 3) * filter[tap] *
                    winograd_g(tile, point % side, tap % 3);
      }
      CHECK(packed[point * 16] == Catch::Approx(expected));
    }
  }
}

bool has_no_rule(Node& /*node*/) { return false; }

TEST_CASE("A composite operator is traced one level down") {
  ModelBuilder b;
  Value* x = b.input({3});
  Value* stacked = b.call("vstack.default", {2, 3}, {{"tensors", std::vector{x, x}}});
  const auto decomposition = decompose(b.model.store, *stacked->producer, has_no_rule);

  REQUIRE(decomposition);
  CHECK(operators_in({.nodes = decomposition->nodes}).back() == "cat");
  CHECK(decomposition->results == decomposition->nodes.back()->results);
}

TEST_CASE("Tracing declines effects, sizes that no rule derives and what might depend on data") {
  ModelBuilder b;
  Value* x = b.input({4});
  Value* indices = b.value({1}, DType::kInt64);
  const auto declines = [&b](const std::string& op, std::vector<NamedArgument> arguments,
                             std::vector<Value*> results) {
    return !decompose(b.model.store, *b.node(op, std::move(arguments), std::move(results)),
                      has_no_rule);
  };
  // The recorded sizes are those that zeros would give.
  CHECK(declines("aten.argwhere.default", {{"self", x}}, {b.value({0, 1}, DType::kInt64)}));
  CHECK(declines("aten.tensor_split.tensor_indices_or_sections",
                 {{"self", x}, {"tensor_indices_or_sections", indices}},
                 {b.value({0}), b.value({4})}));
  CHECK(declines("aten.narrow.Tensor",
                 {{"self", x},
                  {"dim", integer(0)},
                  {"start", b.value({}, DType::kInt64)},
                  {"length", integer(2)}},
                 {b.value({2})}));
  CHECK(declines("aten._print.default", {{"s", std::string("text")}}, {}));
  const Shape symbolic = {Symbol::size("n", {2, 9}, 4)};
  CHECK(declines("aten.absolute.default", {{"self", b.value(symbolic)}}, {b.value(symbolic)}));
  CHECK_FALSE(declines("aten.absolute.default", {{"self", x}}, {b.value({4})}));
}

}  // namespace
}  // namespace ingot::compiler::testing
