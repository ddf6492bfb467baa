#include "compiler/passes/loops/loop_passes.h"

#include <catch2/catch_test_macros.hpp>

#include "compiler/targets/cpu/passes.h"
#include "tests/compiler/passes/sketch.h"

namespace ingot::compiler {
namespace {

TEST_CASE("a kernel takes its only reader as its epilogue") {
  Sketch sketch;
  Buffer* input = sketch.buffer(64, Storage::kInput);
  Buffer* product = sketch.product(input, 4, 16);
  Buffer* output = sketch.buffer(64, Storage::kOutput);

  SECTION("if that reads each element once") {
    sketch.fill(output, [&](Sym i) { return load(product, i) + load(input, i); });
    fuse_steps(sketch.program);
    REQUIRE(sketch.steps().size() == 1);
    CHECK(std::holds_alternative<Call>(sketch.steps()[0].action));
    CHECK(sketch.written_by(0) == output);
  }
  SECTION("but not if it reads two") {
    sketch.fill(output, [&](Sym i) { return load(product, i) + load(product, 63 - i); });
    fuse_steps(sketch.program);
    CHECK(sketch.steps().size() == 2);
  }
}

TEST_CASE("a step overwrites a dead operand only where it reads the same element") {
  Sketch sketch;
  Buffer* first =
      sketch.fill(sketch.buffer(64), [](Sym i) { return cast(DType::kFloat32, integer(i)); });
  Buffer* second = sketch.fill(sketch.buffer(64), [&](Sym i) { return load(first, i) * 2; });
  Buffer* third = sketch.fill(sketch.buffer(64), [&](Sym i) { return load(second, 63 - i); });
  sketch.product(third, 4, 16);
  reuse_buffers(sketch.program);
  CHECK(sketch.written_by(1) == first);
  CHECK(sketch.written_by(2) == third);
  CHECK(sketch.written_by(3) != third);
}

TEST_CASE("state is updated in place unless its old value is read afterwards") {
  Sketch sketch;
  Buffer* state = sketch.buffer(1024, Storage::kState);
  Buffer* changed = sketch.fill(sketch.buffer(1024), [&](Sym i) { return load(state, i); });
  sketch.steps().push_back({Loop{{}, {{changed, 5, constant(DType::kFloat32, 1)}}}});
  const auto finish_reading = [&](Buffer* source) {
    sketch.fill(sketch.buffer(8, Storage::kOutput), [&](Sym i) { return load(source, i); });
    sketch.steps().push_back({Copy{changed, state}});
    reuse_buffers(sketch.program);
  };

  SECTION("the new value") {
    finish_reading(changed);
    REQUIRE(sketch.steps().size() == 2);
    CHECK(sketch.written_by(0) == state);
  }
  SECTION("the old value") {
    finish_reading(state);
    CHECK(sketch.steps().size() == 4);
  }
}

TEST_CASE("splitting a loop removes its branch and its divisions") {
  Sketch sketch;
  Buffer* input = sketch.buffer(1024, Storage::kInput);
  sketch.fill(sketch.buffer(1024, Storage::kOutput), [&](Sym i) {
    const Sym row = floor_div(i, 64), column = mod(i, 64);
    return branch(less(column, 24), load(input, row * 24 + column),
                  -load(input, row + column * 16));
  });
  shape_cpu_loops(sketch.program);
  REQUIRE(sketch.steps().size() == 2);
  const std::string text = to_string(sketch.program);
  CHECK(text.find_first_of("%/") == std::string::npos);
  CHECK(text.find("branch") == std::string::npos);
}

}  // namespace
}  // namespace ingot::compiler
