#include "compiler/passes/loop_passes.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

namespace ingot::compiler {
namespace {

/// A program of one function, written step by step.
struct Sketch {
  Program program{.functions = {Function{}}};

  Steps& steps() { return program.functions[0].steps; }

  Buffer* buffer(Sym size, Storage storage = Storage::kTemporary) {
    return &program.buffers.emplace_back(
        Buffer{"b" + std::to_string(program.buffers.size()), DType::kFloat32, {size}, storage});
  }

  Buffer* fill(Buffer* target, const std::function<Expr(Sym)>& element) {
    const Symbol i = Symbol::axis(target->elements());
    steps().push_back({Loop{{{i}}, {{target, i, element(i)}}}});
    return target;
  }

  Buffer* product(Buffer* input, Sym rows, Sym columns) {
    Buffer* result = buffer(rows * columns);
    Buffer* block = buffer(rows * columns, Storage::kBlock);
    const Symbol row = Symbol::axis(rows), column = Symbol::axis(columns);
    const Sym offset = row * columns + column;
    steps().push_back({Call{"gemm",
                            "ingot::Gemm",
                            {{"a", Pointer{input}}},
                            Epilogue{row, column, block, {result, offset, load(block, offset)}}}});
    return result;
  }

  Buffer* written_by(std::size_t step) { return accesses_of(steps().at(step)).writes.at(0); }
};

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
  shape_loops(sketch.program);
  REQUIRE(sketch.steps().size() == 2);
  const std::string text = to_string(sketch.program);
  CHECK(text.find_first_of("%/") == std::string::npos);
  CHECK(text.find("branch") == std::string::npos);
}

TEST_CASE("offsets planned at the hinted sizes keep live buffers apart at all sizes") {
  Sketch sketch;
  const Symbol n = Symbol::size("n", {0, Range::kInfinity}, 30),
               m = Symbol::size("m", {0, Range::kInfinity}, 7);
  sketch.program.functions[0].signature.symbols = {n, m};
  const Shape sizes = {n, m, n * Sym(m), n * Sym(n), 100, 16 * Sym(m) + 3};
  std::mt19937 random(3);
  std::vector<Buffer*> made = {sketch.buffer(1, Storage::kInput)};
  for (int step = 0; step < 140; ++step) {
    Buffer* earlier = made[made.size() - 1 - random() % std::min<std::size_t>(made.size(), 6)];
    made.push_back(sketch.fill(sketch.buffer(sizes[random() % sizes.size()]),
                               [&](Sym) { return load(earlier, 0) + load(made.back(), 0); }));
  }
  const Plan plan = plan_memory(std::move(sketch.program));
  const MemoryPlan& memory = plan.memory[0];
  CHECK(memory.arena_bytes.hint() <= memory.peak_live_bytes * 11 / 10);

  for (const auto& [n0, m0] : {std::pair{1, 900}, {500, 1}, {0, 0}}) {
    Substitution values = {{n, n0}, {m, m0}};
    for (const auto& [symbol, value] : memory.derived)
      values.emplace_back(symbol, substitute(value, values));
    const auto at = [&](Sym value) { return substitute(value, values).constant().value(); };
    for (const auto& [one, a] : memory.placements) {
      REQUIRE(at(a.offset + one->bytes()) <= at(memory.arena_bytes));
      for (const auto& [other, b] : memory.placements) {
        if (one == other || a.last < b.first || b.last < a.first) continue;
        REQUIRE((at(a.offset + one->bytes()) <= at(b.offset) ||
                 at(b.offset + other->bytes()) <= at(a.offset)));
      }
    }
  }
}

}  // namespace
}  // namespace ingot::compiler
