// The small languages inside an archive: Python expressions, pickles, stack traces and JSON.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstring>

#include "compiler/frontend/arguments.h"
#include "compiler/frontend/origin.h"
#include "compiler/frontend/python_scalars.h"
#include "compiler/frontend/saved_tensor.h"
#include "compiler/frontend/symbol_table.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::string_view_literals;

Expr python(std::string_view text) {
  return evaluate(parse_python(text), [](const Syntax&) { return Expr(); });
}

Expr real(double value) { return constant(DType::kFloat64, value); }

TEST_CASE("expressions have Python's precedence and rounding") {
  CHECK(python("1 + 2*3 - 4") == integer(3));
  CHECK(python("-2**2") == integer(-4));
  CHECK(python("2**3**2") == integer(512));
  CHECK(python("-7 // 2") == integer(-4));
  CHECK(python("-7 % 3") == integer(2));
  CHECK(python("7 / 2") == real(3.5));
  CHECK(python("1 << 2 + 1 | 1") == integer(9));
  CHECK(python("2.5e-1 * 4") == real(1));
  CHECK(python("9223372036854775807") == integer(Range::kInfinity));
  CHECK(python("math.trunc(-1.5*torch.sym_float(3))") == integer(-4));
  CHECK(python("math.floor(-0.5) + max(1, 5, 3) + abs(-2)") == integer(6));
  CHECK(python("4 if 1 > 2 else 5 if True else 6") == integer(5));
  CHECK(is_false(python("3 > 2 > 2")));
  CHECK(is_true(python("not 1 == 2 and (0 or 1 != 2)")));
}

TEST_CASE("srepr's names have sympy's meanings") {
  CHECK(is_true(python("GreaterThan(Integer(2), Integer(2))")));
  CHECK(is_true(python("LessThan(Integer(2), Integer(2))")));
  CHECK(is_false(python("StrictLessThan(Integer(2), Integer(2))")));
  CHECK(python("Add(Integer(1), Mul(Integer(-1), Integer(2), Integer(3)), Integer(9))") ==
        integer(4));
  CHECK(python("Float('-1.5', precision=53)") == real(-1.5));
  CHECK(python("OpaqueUnaryFn_sqrt(ToFloat(Integer(9)))") == real(3));
  CHECK(python("BitwiseFn_bitwise_and(Integer(6), Integer(3))") == integer(2));
  CHECK(python("Piecewise(ExprCondPair(Integer(7), false), ExprCondPair(Integer(8), true))") ==
        integer(8));
}

TEST_CASE("bad expressions are refused") {
  for (const char* text :
       {"", "1 +", "(1", "1 2", "'open", "f(1", "1 // 0", "Zeta(1)", "x", "1..2"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(python(text), UserError);
  }
  CHECK_THROWS_AS(python(std::string(100000, '(')), UserError);
}

TEST_CASE("input symbols get their ranges and hints, also through derived sizes") {
  SymbolTable table({{"s1", {2, 64}}, {"s7", {3, 10}}});
  const exported::Scalar batch{.expression = "Symbol('s1', positive=True, integer=True)",
                               .hint = 5};
  const exported::Scalar odd{.expression = "Add(Mul(Integer(2), Symbol('s7')), Integer(1))",
                             .hint = 9};
  const std::vector<Symbol> symbols = table.declare_inputs({{&odd, "y_dim0"}, {&batch, "x_dim0"}});
  REQUIRE(symbols.size() == 2);
  CHECK(symbols[0]->name == "x_dim0");
  CHECK(symbols[0]->range.min == 0);
  CHECK(symbols[0]->range.max == 64);
  CHECK(symbols[1]->range.min == 3);
  CHECK(symbols[1]->hint == 4);
  CHECK(table.find({.expression = "2*s7 + 1"}) == table.find(odd));
  CHECK(!table.find({.expression = "Symbol('u0')"}));

  const exported::Scalar product{.expression = "Mul(Symbol('s2'), Symbol('s3'))", .hint = 6};
  CHECK_THROWS_AS(table.declare_inputs({{&product, ""}}), UserError);
}

TEST_CASE("arguments are put in schema order, with defaults and declared types") {
  Value image;
  const Schema& pool = *find_schema("aten.max_pool2d.default");
  const Node node{.arguments =
                      bind_arguments(pool, {{"kernel_size", integer(3)}, {"self", &image}})};
  CHECK(node.arguments[0] == NamedArgument{"self", &image});
  CHECK(*node.find("kernel_size") == Argument(std::vector{integer(3), integer(3)}));
  CHECK(*node.find("stride") == Argument(std::vector<Expr>()));
  CHECK(*node.find("ceil_mode") == Argument(boolean(false)));
  CHECK_THROWS_WITH(bind_arguments(pool, {{"self", &image}}), ContainsSubstring("kernel_size"));
  CHECK_THROWS_WITH(bind_arguments(pool, {{"novel", &image}}), ContainsSubstring("novel"));

  const auto dropout = bind_arguments(*find_schema("aten.dropout.default"),
                                      {{"", &image}, {"", integer(0)}, {"", boolean(false)}});
  CHECK(dropout[1].value == Argument(real(0)));
}

TEST_CASE("only a tensor can be changed in place") {
  for (const Argument& self : {Argument(), Argument(real(1))}) {
    CHECK_THROWS_WITH(bind_arguments(*find_schema("aten.relu_.default"), {{"self", self}}),
                      ContainsSubstring("`self` is missing or has the wrong type"));
  }
}

TEST_CASE("None or a number stands for a tensor only where PyTorch allows it") {
  Value matrix;
  const auto bind = [&](const char* op, const Argument& other) {
    return bind_arguments(*find_schema(op), {{"self", &matrix}, {"other", other}});
  };
  CHECK(bind("aten.add_.Tensor", real(2))[1].value == Argument(real(2)));
  const auto refusal = ContainsSubstring("`other` is missing or has the wrong type");
  CHECK_THROWS_WITH(bind("aten.add_.Tensor", {}), refusal);
  CHECK_THROWS_WITH(bind("aten.matmul.default", {}), refusal);
  CHECK_THROWS_WITH(bind("aten.matmul.default", real(2)), refusal);
}

TEST_CASE("pickles are read as data") {
  // {"a": (-300, 2**40, 1.5), 7: os.system("x")}
  constexpr auto kPickle =
      "\x80\x02}(X\x01\0\0\0aJ\xd4\xfe\xff\xff\x8a\x06\0\0\0\0\0\x01G\x3f\xf8\0\0\0\0\0\0\x87"
      "K\x07"
      "cos\nsystem\nX\x01\0\0\0x\x85Ru."sv;
  std::deque<Pickled> store;
  const Pickled& root = unpickle(kPickle, store);
  CHECK(root.find("a")->item(0).integer == -300);
  CHECK(root.find("a")->item(1).integer == std::int64_t{1} << 40);
  CHECK(root.find("a")->item(2).real == 1.5);
  CHECK(root.find("7")->text == "os.system");
  for (std::size_t size = 0; size < kPickle.size(); ++size) {
    CHECK_THROWS_AS(unpickle(kPickle.substr(0, size), store), UserError);
  }
}

TEST_CASE("a saved tensor is a layout over a storage") {
  const std::vector<std::uint8_t> storage = {0, 1, 2, 3, 4, 5, 6};
  SavedTensor tensor{DType::kUInt8, {2, 2}, {1, 4}, 1, {std::as_bytes(std::span(storage))}};
  check_bounds(tensor, "t");
  CHECK(std::memcmp(to_dense(tensor).bytes.data(), "\1\5\2\6", 4) == 0);
  tensor.offset = 2;
  CHECK_THROWS_WITH(check_bounds(tensor, "t"), ContainsSubstring("outside"));
  tensor.strides = {Range::kInfinity, Range::kInfinity};
  CHECK_THROWS_WITH(check_bounds(tensor, "t"), ContainsSubstring("outside"));
}

TEST_CASE("an origin is the user's innermost line and module") {
  const Origin origin = origin_of(
      "File \"/src/main.py\", line 3, in forward\n  return self.net(x)\n"
      "File \"C:\\torch\\net.py\", line 12, in forward\n  return self.fc(x)\n"
      "File \"/lib/site-packages/torch/nn/modules/linear.py\", line 134, in forward",
      "L__self__,,Main;L__self__net[slice(1, 2)],net.fc,torch.nn.Linear");
  CHECK(to_string(origin) == "net.fc (net.py:12)");
  CHECK(to_string(origin_of("File \"cut", "")).empty());
}

TEST_CASE("the bare infinities of PyTorch 2.6 are accepted, and left alone in strings") {
  const auto payloads = exported::parse_payloads(R"({"config": {"NaN \" Infinity": {
      "path_name": "w", "use_pickle": false, "tensor_meta": {"dtype": 13, "layout": 7,
      "sizes": [], "strides": [], "storage_offset": {"as_float": -Infinity}}}}})");
  const exported::Tensor& tensor = payloads.at("NaN \" Infinity").tensor;
  CHECK(tensor.dtype == DType::kBFloat16);
  CHECK(tensor.storage_offset.literal == real(-INFINITY));
  CHECK_THROWS_AS(exported::parse_program("{}"), UserError);
  CHECK_THROWS_AS(exported::parse_program(std::string(100000, '[')), UserError);
  CHECK_THROWS_WITH(exported::parse_program(R"({"schema_version": {"major": 9}})"),
                    ContainsSubstring("schema version 9"));
}

TEST_CASE("a number is neither rounded nor wrapped to make an integer") {
  for (const std::string number : {"8.5", "1e60", "4294967304", "18446744073709551615", "null"}) {
    CHECK_THROWS_WITH(exported::parse_program(R"({"schema_version": {"major": )" + number + "}}"),
                      ContainsSubstring("where an integer of 32 bits belongs"));
  }
}

TEST_CASE("a pickle cannot double itself over and over") {
  // Two dicts with an entry each, which then take each other's entries in turn.
  std::string doubling("}q\0NNs}q\1NNs"sv);
  for (int turn = 0; turn < 60; ++turn)
    doubling +=
        "h\0h\1"
        "bh\1h\0"
        "b"sv;
  std::deque<Pickled> store;
  CHECK_THROWS_AS(unpickle(doubling + ".", store), UserError);
}

}  // namespace
}  // namespace ingot::compiler
