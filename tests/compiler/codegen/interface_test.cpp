// Names, types, checks and structure of generated files. tests/end_to_end builds and runs them.
#include "codegen/interface/interface.h"

#include <fmt/format.h>
#include <ingot/weights_format.h>

#include <catch2/catch_test_macros.hpp>
#include <cstring>

#include "codegen/interface/input_symbols.h"
#include "codegen/packaging/generate.h"
#include "codegen/steps/outline.h"
#include "codegen/text/identifiers.h"
#include "codegen/text/templates.h"
#include "compiler/weights/table.h"

namespace ingot::compiler {
namespace {

using Names = std::vector<std::string>;

Tree leaf(int port) { return {.port = port}; }
Tree sequence(std::vector<Tree> items) {
  return {.kind = Tree::Kind::kSequence, .children = std::move(items)};
}
Tree record(Names keys, std::vector<Tree> values) {
  return {.kind = Tree::Kind::kRecord, .keys = std::move(keys), .children = std::move(values)};
}
Port tensor(std::string name, Shape shape, DType dtype = DType::kFloat32) {
  return {.name = std::move(name), .type = {dtype, std::move(shape)}};
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// `layers` modules of three steps, each of which multiplies the output by one weight.
Plan chain_plan(int layers) {
  Plan plan = {.memory = {{.output_bytes = 64}}, .weight_offsets = {0}, .weight_bytes = 64};
  Program& program = plan.program;
  const auto add_buffer = [&](const char* name, Storage storage) {
    return &program.buffers.emplace_back(Buffer{name, DType::kFloat32, {16}, storage, 0});
  };
  Buffer* weight = add_buffer("scale", Storage::kWeight);
  Buffer* output = add_buffer("result", Storage::kOutput);
  program.weights.push_back({.buffer = weight, .sizes = {16}, .strides = {1}});
  plan.memory[0].placements[output] = {Placement::Region::kOutputs, 0, 64};

  Function function = {"forward", {record({}, {}), leaf(0), {}, {tensor("", {16})}}, {}, {output}};
  for (int step = 0; step < 3 * layers; ++step) {
    const Symbol axis = Symbol::axis(16);
    const Store store = {output, axis, load(output, axis) * load(weight, axis)};
    function.steps.push_back(
        {Loop{{{axis}}, {store}}, {"mul"}, {fmt::format("layers.{}", step / 3), "net.py", 7}});
  }
  program.functions.push_back(std::move(function));
  return plan;
}

TEST_CASE("any text becomes an identifier") {
  CHECK(identifier_for("input_ids") == "input_ids");
  CHECK(identifier_for("Q") == "Q");
  CHECK(identifier_for("class") == "class_");
  CHECK(identifier_for("errno") == "errno_");
  CHECK(identifier_for("min") == "min_");
  CHECK(identifier_for("EOF") == "EOF_");
  CHECK(identifier_for("rad12") == "rad12_");
  CHECK(identifier_for("rad") == "rad");
  CHECK(identifier_for("3d") == "item3d");
  CHECK(identifier_for("") == "item");
  CHECK(identifier_for("__a.-b") == "a_b");
  CHECK(identifier_for("größe") == "gru00f6u00dfe");
  CHECK(identifier_for("\xe2\x82") == "u00e2u0082");
  CHECK(global_identifier_for("log") == "log_model");
  CHECK(global_identifier_for("logf32x") == "logf32x_model");
  CHECK(global_identifier_for("pthread_once") == "pthread_once_model");
  CHECK(global_identifier_for("int4") == "int4");
  CHECK(global_identifier_for("int4", {.language = Target::Language::kCuda}) == "int4_model");
  CHECK(type_name_for("past_key_values") == "PastKeyValues");
}

TEST_CASE("names are distinct, and those that need no change keep their spelling") {
  CHECK(NameScope{"call"}.claim_all({"a.b", "a_b", "a b", "a_b_2", "call", "int", "int_"}) ==
        Names{"a_b_3", "a_b", "a_b_4", "a_b_2", "call_2", "int_2", "int_"});
}

TEST_CASE("text cannot leave a comment or be taken for a placeholder") {
  CHECK(comment_text("a\nb\\") == R"(a\u000ab\u005c)");
  CHECK(comment_text("?\?/") == R"(?\u003f/)");
  const std::string filled = fill_template(
      "state_layout.cpp",
      {{"entries", "@count@\nb\n"}, {"count", "2"}, {"weight_bytes", "0"}, {"identity", "1"}});
  CHECK(occurrences(filled, "    @count@\n    b\n}") == 1);
}

TEST_CASE("pytrees become arrays and structs, shared between inputs and outputs") {
  const Tree cache =
      sequence({record({"k", "v"}, {leaf(0), leaf(1)}), record({"k", "v"}, {leaf(2), leaf(3)})});
  std::vector<Port> ports(4, tensor("", {2}));
  ports.push_back({.kind = Port::Kind::kAbsent});
  ports.push_back({.kind = Port::Kind::kScalar, .scalar = integer(3)});
  Program program;
  program.functions.push_back({"reset",
                               {record({"cache", "flag", "new"}, {cache, leaf(4), leaf(5)}),
                                sequence({cache, leaf(4), leaf(5)}), ports, ports}});

  const Interface interface = describe_interface(program, "model");
  const MethodInterface& method = interface.methods[0];
  CHECK(method.name == "reset_2");
  CHECK(method.substitutions()["parameters"] ==
        "const std::array<CacheItem, 2>& cache, std::int64_t new_");
  CHECK(method.input_paths ==
        Names{"cache[0].k", "cache[0].v", "cache[1].k", "cache[1].v", "", "new_"});
  CHECK(method.output_paths[3] == ".item0[1].v");
  CHECK(method.output_paths[5] == ".item2");
  CHECK(occurrences(interface.struct_definitions, "struct ") == 2);
}

TEST_CASE("a symbol comes from a size that equals it, or else from one derived from it") {
  const Symbol n = Symbol::size("s0", {1, 8}, 2);
  const Symbol m = Symbol::size("s1", {1, 8}, 2);
  const Signature signature = {.inputs = {tensor("x", {2 * n, 3 * m + 1}), tensor("y", {n})},
                               .symbols = {n, m}};
  const InputSymbols inputs(signature);
  CHECK(inputs.describe(integer(2 * n)) == to_string(2 * Symbol::size("y.shape[0]", {}, 0)));
  CHECK(inputs.describe(less(Sym(4), Sym(n)) | ~equal(Sym(n), Sym(2))) ==
        "y.shape[0] > 4 or y.shape[0] != 2");
  CHECK(python_path({.name = "batch.pair.0"}) == "batch.pair[0]");
  CHECK(inputs.find(m)->scale == 3);
  CHECK(inputs.find(m)->shift == 1);
  CHECK(inputs.source_range(*inputs.find(m)).max == 25);
}

void flatten(const Outline& section, std::vector<const Step*>& steps) {
  REQUIRE(section.entries.size() <= kMaxSectionEntries);
  if (section.step != nullptr) steps.push_back(section.step);
  for (const Outline& entry : section.entries) flatten(entry, steps);
}

TEST_CASE("an outline keeps the order of steps, follows modules and has no long section") {
  for (const int layers : {0, 1, 12, 1000}) {
    const Plan plan = chain_plan(layers);
    const Steps& steps = plan.program.functions[0].steps;
    const Outline outline = outline_of(steps);
    std::vector<const Step*> expected, found;
    for (const Step& step : steps) expected.push_back(&step);
    flatten(outline, found);
    CHECK(found == expected);
    if (layers == 12) CHECK(outline.entries.at(11).module == "layers.11");
  }
}

TEST_CASE("equal kernels are emitted once, and equal plans give equal text") {
  const GeneratedSource generated = generate_source(chain_plan(12), "chain");
  CHECK(occurrences(generated.source, "void mul_") == 1);
  CHECK(occurrences(generated.source, "call.kernels->mul_1(") == 36);
  CHECK(occurrences(generated.source, "// layers.11 (net.py:7): mul") == 3);
  CHECK(generate_source(chain_plan(12), "chain").source == generated.source);
}

TEST_CASE("the prefix of a weights file describes its layout") {
  Plan plan = chain_plan(1);
  const std::string prefix = weights_file_prefix(plan);
  WeightsHeader header = {};
  std::memcpy(&header, prefix.data(), sizeof(header));
  CHECK(prefix.substr(sizeof(header), header.table_bytes) ==
        "0 64 float32 [16] [1]+0 dense 0000000000000000 \"scale\"\n");
  CHECK(header.data_offset == prefix.size());
  CHECK(header.file_bytes == 4096 + 64 + kWeightsChecksumBytes);
  CHECK(header.layout_hash == weights_layout_hash(plan));
  plan.program.weights[0].encoding = Encoding::kPanels;
  CHECK(header.layout_hash != weights_layout_hash(plan));
}

}  // namespace
}  // namespace ingot::compiler
