// Builds small programs of the Loops IR for the tests of its passes.
#pragma once

#include <functional>
#include <string>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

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
    steps().push_back({Call{Gemm{.m = rows, .n = columns, .a = {{input}}, .b = {{input}}},
                            Epilogue{row, column, block, {result, offset, load(block, offset)}}}});
    return result;
  }

  Buffer* written_by(std::size_t step) { return accesses_of(steps().at(step)).writes.at(0); }
};

}  // namespace ingot::compiler
