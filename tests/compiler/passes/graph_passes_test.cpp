// Each graph pass must make the intended change and keep what libtorch computes.
#include "compiler/passes/graph/graph_passes.h"
#include "compiler/ir/loops.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <catch2/matchers/catch_matchers_vector.hpp>

#include "compiler/aten/evaluator.h"
#include "tests/compiler/model_builder.h"

namespace ingot::compiler::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Pass = std::function<void(Model&)>;

/// The outputs and final inputs of two calls, end to end.
Floats observe(const Model& model) {
  const Method& method = model.methods[0];
  std::vector<HostTensor> inputs;
  for (const Port& port : method.signature.inputs) {
    std::vector<std::int64_t> shape;
    for (const Sym size : port.type.shape) shape.push_back(size.hint());
    inputs.push_back(host(shape, ripple(element_count(port.type.shape).hint())));
  }
  Evaluator evaluator(model);
  Floats observed;
  for (int call = 0; call < 2; ++call) {
    const Evaluation evaluation = evaluator.call(method, inputs);
    for (const auto* tensors : {&evaluation.outputs, &evaluation.inputs}) {
      for (const HostTensor& tensor : *tensors) {
        std::ranges::copy(floats(tensor.bytes), std::back_inserter(observed));
      }
    }
  }
  return observed;
}

/// Checks the model after each pass, and returns the operators that are left in its method.
Names apply(ModelBuilder& b, const std::vector<Pass>& passes) {
  const Floats expected = observe(b.model);
  for (const Pass& pass : passes) {
    pass(b.model);
    INFO(to_string(b.model));
    verify(b.model);
    CHECK_THAT(observe(b.model), Catch::Matchers::Approx(expected).epsilon(1e-5).margin(1e-5));
  }
  return operators_in(b.method().graph);
}

Names optimize(ModelBuilder& b) {
  const auto merge = [](Model& model) { merge_projections(model, {}); };
  return apply(b, {remove_mutation, simplify_graph, fold_batch_norms, merge, extract_weights});
}

Value* row(ModelBuilder& b, Value* matrix, int index) {
  return b.call("select.int", {matrix->type.shape[1]},
                {{"self", matrix}, {"dim", integer(0)}, {"index", integer(index)}});
}

Value* reshape(ModelBuilder& b, Value* self, const Shape& shape) {
  return b.call("reshape.default", shape, {{"self", self}, {"shape", ints(shape)}});
}

Value* linear(ModelBuilder& b, Value* x, Value* weight, const Argument& bias = {}) {
  return b.call("linear.default", {x->type.shape[0], weight->type.shape[0]},
                {{"input", x}, {"weight", weight}, {"bias", bias}});
}

TEST_CASE("A write through a view shows in the base and in earlier views") {
  ModelBuilder b;
  Value* y = b.unary("exp", b.input({2, 3}));
  Value* flat = reshape(b, y, {6});
  b.binary("add_", row(b, y, 1), integer(5));
  b.output(flat);

  CHECK(optimize(b) == Names{"exp", "select", "add", "ingot.write", "select", "reshape"});
  CHECK(b.method().mutations.empty());
}

TEST_CASE("The recorded strides decide whether a reshape aliases") {
  ModelBuilder b;
  Value* y = b.unary("exp", b.input({2, 3}));
  Value* turned = b.call("t.default", {3, 2}, {{"self", y}}, {1, 3});
  b.binary("add_", reshape(b, turned, {6}), integer(5));
  b.output(y);

  CHECK(optimize(b) == Names{"exp"});
}

TEST_CASE("An idle dropout aliases its operand, though its schema does not say so") {
  ModelBuilder b;
  Value* y = b.unary("exp", b.input({3}));
  b.unary("neg_", b.call("dropout.default", {3},
                         {{"input", y}, {"p", real(0.5)}, {"train", boolean(false)}}));
  b.output(y);

  CHECK(optimize(b) == Names{"exp", "neg"});
}

TEST_CASE("Written inputs and stored tensors become mutations") {
  ModelBuilder b;
  Value *x = b.input({3}), *untouched = b.input({3});
  Value *total = b.stored({3}), *scale = b.stored({3});
  b.binary("add_", total, b.binary("mul_", x, scale));
  b.output(b.binary("mul", total, untouched));
  optimize(b);

  CHECK(b.model.state == std::vector{total});
  CHECK(b.method().signature.inputs[0].is_mutated);
  CHECK_FALSE(b.method().signature.inputs[1].is_mutated);
  CHECK(b.model.weights.outputs == std::vector{scale});
}

TEST_CASE("State that shares memory with another tensor is refused") {
  ModelBuilder b;
  Value *whole = b.stored({4}), *part = b.stored({2});
  b.model.tensors[1].storage = b.model.tensors[0].storage;
  b.binary("add_", part, integer(1));
  b.output(whole);

  CHECK_THROWS_WITH(remove_mutation(b.model), ContainsSubstring("share memory"));
}

TEST_CASE("A branch returns what it writes to outer tensors") {
  for (const bool taken : {true, false}) {
    ModelBuilder b;
    Value* x = b.input({2, 3});
    Value* first = row(b, x, 0);
    Graph* writing = b.region({}, [&] {
      b.binary("mul_", first, integer(2));
      return std::vector<Value*>{};
    });
    Graph* idle = b.region({}, [] { return std::vector<Value*>{}; });
    const Node* cond =
        b.node("ingot.cond",
               {{"predicate", boolean(taken)}, {"if_true", writing}, {"if_false", idle}}, {});
    b.output(first);
    optimize(b);

    CHECK(cond->results.size() == 1);
  }
}

TEST_CASE("Identities, repeats and dead code go") {
  ModelBuilder b;
  Value* x = b.input({3});
  Value* kept =
      b.call("dropout.default", {3}, {{"input", x}, {"p", real(0.5)}, {"train", boolean(false)}});
  b.unary("sin", x);
  b.output(b.binary("add", b.unary("exp", b.unary("clone", kept)), b.unary("exp", x)));

  CHECK(optimize(b) == Names{"exp", "add"});
}

TEST_CASE("Random and unknown operators stay as they are") {
  ModelBuilder b;
  Value* table = b.stored({3});
  b.output(b.binary("sub", b.unary("rand_like", table), b.unary("rand_like", table)));
  b.node("unknown.operator.default", {{"self", table}}, {b.value({3})});
  for (const auto pass : {remove_mutation, simplify_graph, extract_weights}) pass(b.model);

  CHECK(operators_in(b.method().graph) ==
        Names{"rand_like", "rand_like", "sub", "unknown.operator.default"});
}

TEST_CASE("A batch norm folds into the convolution before it, unless another node reads that") {
  for (const bool is_shared : {false, true}) {
    ModelBuilder b;
    Value* x = b.input({1, 4, 5});
    Value* y = b.call("conv_transpose1d.default", {1, 6, 6},
                      {{"input", x}, {"weight", b.stored({4, 3, 2})}, {"groups", integer(2)}});
    std::vector<NamedArgument> arguments = {{"input", y},
                                            {"training", boolean(false)},
                                            {"momentum", real(0.1)},
                                            {"eps", real(0.25)},
                                            {"cudnn_enabled", boolean(false)}};
    for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
      arguments.push_back({name, b.stored({6})});
    }
    b.output(b.call("batch_norm.default", y->type.shape, arguments));
    if (is_shared) b.output(y);

    CHECK(optimize(b).back() == (is_shared ? "batch_norm" : "conv_transpose1d"));
  }
}

TEST_CASE("Projections merge only if their results feed views") {
  ModelBuilder b;
  Value* x = b.input({2, 3});
  b.output(reshape(b, linear(b, x, b.stored({4, 3}), b.stored({4})), {2, 2, 2}));
  b.output(b.unary("relu", linear(b, x, b.stored({4, 3}))));
  b.output(reshape(b, linear(b, x, b.stored({6, 3})), {2, 3, 2}));

  CHECK(optimize(b) == Names{"linear", "slice", "slice", "reshape", "linear", "relu", "reshape"});
}

TEST_CASE("Layers that share parameters share their merged weight") {
  ModelBuilder b;
  Value *x = b.input({2, 3}), *y = b.input({2, 3});
  Value *query = b.stored({4, 3}), *key = b.stored({4, 3});
  for (Value* input : {x, y}) {
    for (Value* weight : {query, key}) b.output(reshape(b, linear(b, input, weight), {2, 2, 2}));
  }
  optimize(b);

  CHECK(operators_in(b.model.weights) == Names{"cat"});
}

TEST_CASE("What would swell the weights file stays in the method") {
  ModelBuilder b;
  Value* column = b.unary("sqrt", b.stored({600, 1}));
  const Shape square = {600, 600};
  b.output(b.call("expand.default", {600, 2}, {{"self", column}, {"size", ints({600, 2})}}));
  Value* ones = b.call("ones.default", square, {{"size", ints(square)}});
  b.output(b.call("sum.default", {}, {{"self", b.binary("mul", ones, column)}}));

  CHECK(optimize(b) == Names{"expand", "ones", "mul", "sum"});
  CHECK(operators_in(b.model.weights) == Names{"sqrt"});
}

Pass expanding_to(const Names& native) {
  return [native](Model& model) {
    expand_composites(
        model, {[&native](const Node& node) { return std::ranges::count(native, node.op) == 1; },
                [](Node&) { return false; }});
  };
}

TEST_CASE("Composites expand only if they end in native operators") {
  ModelBuilder b;
  Value* x = b.input({3});
  b.output(b.unary("absolute_", b.unary("negative", x)));
  b.output(b.unary("arctan", x));
  const Pass expand = expanding_to({"aten.neg.default", "aten.abs.default"});

  CHECK(apply(b, {expand, remove_mutation, simplify_graph}) == Names{"neg", "abs", "arctan"});
}

TEST_CASE("An expanded view still aliases its operand") {
  ModelBuilder b;
  Value* x = b.input({2, 3});
  Value* swapped = b.call("swapaxes.default", {3, 2},
                          {{"self", x}, {"axis0", integer(0)}, {"axis1", integer(1)}}, {1, 3});
  b.unary("zero_", row(b, swapped, 1));
  const Names left = apply(b, {expanding_to({"aten.transpose.int", "aten.select.int"}),
                               remove_mutation, simplify_graph});

  CHECK(left == Names{"full", "ingot.write", "transpose", "select"});
}

}  // namespace
}  // namespace ingot::compiler::testing
