// Reads whole archives. Those in archives/ are written by archives/make.py.
#include "compiler/frontend/archive.h"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <fstream>

#include "compiler/aten/evaluator.h"
#include "compiler/frontend/sample_inputs.h"
#include "compiler/frontend/zip_file.h"
#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

const std::filesystem::path kTests = INGOT_TESTS_DIR;

std::filesystem::path path_of(const std::string& name) {
  return kTests / "compiler/frontend/archives" / (name + ".pt2");
}

std::unique_ptr<Model> read(const std::string& name, const StateSharing& sharing = {}) {
  std::unique_ptr<Model> model = read_archive(path_of(name), sharing);
  verify(*model);
  return model;
}

Floats floats_of(const HostTensor& tensor) {
  Floats values(tensor.bytes.size() / sizeof(float));
  std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
  return values;
}

/// The outputs for the sample inputs.
std::vector<Floats> evaluate(const std::filesystem::path& path) {
  const std::unique_ptr<Model> model = read_archive(path);
  verify(*model);
  const Method& method = model->methods[0];
  const Evaluation evaluation = Evaluator(*model).call(method, read_sample_inputs(path, method));
  std::vector<Floats> outputs;
  for (const HostTensor& output : evaluation.outputs) outputs.push_back(floats_of(output));
  return outputs;
}

Names operators_in(const Model& model) {
  Names names;
  for_each_node(model.methods[0].graph, [&](const Node& node) { names.push_back(node.op); });
  return names;
}

Names guards_of(const Model& model) {
  Names conditions;
  for (const Guard& guard : model.methods[0].signature.guards)
    conditions.push_back(to_string(guard.condition));
  return conditions;
}

/// Why a file with these contents is refused.
std::string refusal_of(std::string_view contents) {
  const auto path =
      std::filesystem::temp_directory_path() / ("ingot-" + std::to_string(getpid()) + ".pt2");
  std::ofstream(path, std::ios::binary) << contents;
  std::string cause;
  try {
    read_archive(path);
  } catch (const UserError& error) {
    cause = error.what();
  }
  std::filesystem::remove(path);
  return cause;
}

TEST_CASE("every version of PyTorch gives the same model") {
  const auto newest = kTests / "archives/torch-2.14";
  for (const char* version : {"2.6", "2.7", "2.8", "2.9", "2.10", "2.13", "2.14"}) {
    CAPTURE(version);
    const auto folder = kTests / "archives" / (std::string("torch-") + version);
    CHECK(evaluate(folder / "conv_tied.pt2") == evaluate(newest / "conv_tied.pt2"));
    CHECK(evaluate(folder / "dynamic_dict.pt2") == evaluate(newest / "dynamic_dict.pt2"));
    // The tied weight counts once, and the unused batch counter not at all.
    CHECK(read_archive(folder / "conv_tied.pt2")->tensors.size() == 13);

    const auto model = read_archive(folder / "dynamic_dict.pt2");
    const Signature& signature = model->methods[0].signature;
    CHECK(signature.input_tree.keys == Names{"x", "mask"});
    CHECK(signature.output_tree.keys == Names{"probs", "label", "flat"});
    REQUIRE(signature.symbols.size() == 1);
    CHECK(signature.symbols[0]->range.max == 64);
    CHECK(signature.outputs[2].type.shape == Shape{4 * Sym(signature.symbols[0])});
    CHECK(to_string(model->methods[0].graph.nodes[0]->origin) == "fc (make.py:61)");
    CHECK(model->warnings.empty());
  }
}

TEST_CASE("uncompressed entries are used in place") {
  const Bytes file = map_file(kTests / "archives/torch-2.14/conv_tied.pt2");
  const std::span<const std::byte> weight = ZipFile(file).read("data/weights/weight_4").span;
  CHECK(weight.size() == 768);
  CHECK(weight.data() > file.span.data());
  CHECK(weight.data() < file.span.data() + file.span.size());
}

TEST_CASE("a wrong or damaged file is refused with its cause") {
  CHECK_THROWS_WITH(read_archive(kTests), ContainsSubstring("directory"));
  CHECK_THROWS_WITH(read("absent"), ContainsSubstring("absent.pt2: No such file"));
  CHECK_THROWS_WITH(read("fake_weights"), ContainsSubstring("weight has no data"));
  CHECK_THROWS_WITH(read("subclass"), ContainsSubstring("tensor subclass"));
  CHECK_THAT(refusal_of(""), ContainsSubstring("empty"));
  CHECK_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"),
             ContainsSubstring("Git LFS"));
  CHECK_THAT(refusal_of("\x08\x09\x12\x07pytorch"), ContainsSubstring("ONNX"));

  const Bytes file = map_file(kTests / "archives/torch-2.14/conv_tied.pt2");
  for (std::size_t size = 2; size < file.span.size(); size += 997) {
    CHECK_THAT(refusal_of(file.text().substr(0, size)), ContainsSubstring("truncated"));
  }
  std::string damaged(file.text());
  damaged[ZipFile(file).read("data/weights/weight_4").span.data() - file.span.data()] ^= 1;
  CHECK_THAT(refusal_of(damaged), ContainsSubstring("weight_4 does not match its checksum"));
}

TEST_CASE("pytrees, scalars and constant inputs make the signature") {
  const auto model = read("trees");
  const Signature& signature = model->methods[0].signature;
  CHECK(signature.input_tree.keys == Names{"batch", "count", "flag", "unused"});
  CHECK(signature.input_tree.children[0].class_name.empty());
  CHECK(signature.input_tree.children[0].children[0].class_name == "Pair");
  CHECK(signature.inputs[1].name == "batch.pair.right");
  CHECK(signature.inputs[2].kind == Port::Kind::kScalar);
  CHECK(signature.inputs[3].kind == Port::Kind::kAbsent);
  CHECK(signature.output_tree.children[0].keys == Names{"total", "rows"});
  CHECK(signature.outputs[1].scalar == integer(2 * signature.inputs[0].type.shape[0]));
  CHECK(signature.outputs[2].kind == Port::Kind::kAbsent);
  CHECK(model->warnings.empty());  // The unused input has a sample of its own.
  // The second sample is transposed, and the count is 5.
  CHECK(evaluate(path_of("trees"))[0] == Floats{0, 16, 7, 23, 14, 30});
}

TEST_CASE("guards are conditions on the inputs' symbols") {
  const auto model = read("guards");
  const Signature& signature = model->methods[0].signature;
  const Sym first = signature.inputs[0].type.shape[0], second = signature.inputs[1].type.shape[0];
  REQUIRE(signature.guards.size() == 3);
  CHECK(signature.guards[0].condition == equal(mod(first, 4), 0));
  CHECK(signature.guards[1].condition == less(second, first));
  CHECK(is_true(substitute(signature.guards[2].condition, {{*first.symbol(), 8}})));
  CHECK(is_false(substitute(signature.guards[2].condition, {{*first.symbol(), 12}})));
  CHECK(guards_of(*read("variadic")) == Names{"rest_1_dim0 < rest_0_dim0"});
}

TEST_CASE("an item is a symbol, and its range is still asserted") {
  const auto model = read("items");
  const std::vector<Node*>& nodes = model->methods[0].graph.nodes;
  const Expr count = nodes[0]->results[0]->scalar;
  const Symbol symbol = count->symbols.at(0);
  CHECK(symbol->range.min == 1);
  REQUIRE(nodes[1]->op == "aten._assert_scalar.default");
  CHECK(is_false(substitute(std::get<Expr>(*nodes[1]->find("self")), {{symbol, 0}})));
  CHECK(evaluate(path_of("items"))[0] == Floats{6, 6, 6});
}

TEST_CASE("sizes that only tracing took to be at least 2 may be 0") {
  const auto model = read("small_sizes");
  CHECK_THAT(to_string(*model), !ContainsSubstring("_assert_scalar"));
  for (const Port& output : model->methods[0].signature.outputs) {
    CHECK(output.type.shape[0].range().min == 0);
  }
  CHECK(model->methods[0].graph.nodes[0]->find("iou_threshold") != nullptr);
  REQUIRE(model->warnings.size() == 1);
  CHECK_THAT(model->warnings[0], ContainsSubstring("nms"));
}

TEST_CASE("control flow computes what PyTorch does") {
  const std::vector<Floats> outputs = evaluate(path_of("control_flow"));
  CHECK(outputs[0] == Floats{0, 4, 8, 12, 12, 16, 20, 24, 24, 28, 32, 36});
  CHECK(outputs[1] == Floats{0, 16, 38, 66});
  CHECK(outputs[2] == Floats{0, 0, 0, 0, -4, -3, 0, 5, -8, -2, 8, 22});
  CHECK(outputs[3] == Floats{0, 1, 4, 9, 0, 5, 12, 21, 0, 9, 20, 33});
  CHECK(evaluate(path_of("prefix_sums"))[0] == Floats{0, 1, 2, 4, 6, 9});
  CHECK(evaluate(path_of("vmap"))[0] == Floats{1, 13, 5, 17, 9, 21});
  CHECK(evaluate(path_of("writing_loop"))[0] == Floats{0, 3, 6, 9});
}

TEST_CASE("wrappers are inlined, with autocast's casts made explicit") {
  CHECK(operators_in(*read("subgraphs")) == Names{"aten.sin.default", "aten.sin.default"});
  const auto model = read("regions");
  Names operand_types;
  for (const Node* node : model->methods[0].graph.nodes) {
    if (node->op != "aten.linear.default" && node->op != "aten.mse_loss.default") continue;
    for (const Value* operand : operands_of(*node))
      operand_types.emplace_back(name_of(operand->type.dtype));
  }
  CHECK(operand_types == Names{"bfloat16", "bfloat16", "bfloat16", "float32", "float32"});
}

TEST_CASE("a functional graph lists its mutations") {
  const auto model = read("functional");
  const Method& method = model->methods[0];
  REQUIRE(method.mutations.size() == 2);
  CHECK(method.mutations[0].target->name == "total");
  CHECK(method.mutations[1].target == method.graph.inputs[0]);
  CHECK(method.graph.outputs.size() == 1);
  CHECK(operators_in(*model) == Names{"aten.select.int", "aten.add.Tensor", "aten.clone.default",
                                      "aten.slice.Tensor", "example.bump.default",
                                      "aten.copy_.default", "aten._print.default",
                                      "aten.mul.Tensor"});
}

TEST_CASE("methods share their weights, and their state only if asked") {
  const auto names_in = [](const Model& model) {
    Names names;
    for (const StoredTensor& tensor : model.tensors) names.push_back(tensor.value->name);
    return names;
  };
  CHECK(read("two_methods")->tensors.back().ambiguous_name == "total");

  const auto apart = read("two_methods", {.separate = {"total"}});
  CHECK(apart->methods[1].name == "write");
  CHECK(names_in(*apart) == Names{"linear.weight", "linear.bias", "read.total", "write.total"});
  CHECK(apart->tensors.back().ambiguous_name.empty());
  CHECK(read_sample_inputs(path_of("two_methods"), apart->methods[1]).size() == 1);

  const auto shared = read("two_methods", {.shared = {"tot*"}});
  CHECK(names_in(*shared) == Names{"linear.weight", "linear.bias", "total"});
  CHECK(shared->methods[0].graph.inputs.back() == shared->methods[1].graph.inputs.back());
  CHECK_THROWS_WITH(read("two_methods", {.shared = {"totl"}}),
                    ContainsSubstring("cannot share totl"));
}

}  // namespace
}  // namespace ingot::compiler
