"""A program may use -ffast-math, but a model is never built with it."""

import subprocess

import pytest
import torch

from conformance import Function
from conformance.targets import real_nvcc
from platforms.building import INCLUDE, tool

# Without optimization, the program has its own copy of each inline function that it calls.
CMAKE = """
set(CMAKE_CXX_FLAGS_RELEASE "-Ofast -ffast-math -ffinite-math-only")
target_compile_options(app PRIVATE -O0)
target_compile_options(odd PRIVATE -fno-inline)
"""

PROGRAM = r"""
#include <cmath>
#include <cstdio>
#include <vector>

#include "odd.h"

#ifndef __FAST_MATH__
#error "the test needs -ffast-math"
#endif

int main(int count, char** arguments) {
  const ingot::Complex<float> one(static_cast<float>(count));
  if (std::isnan(static_cast<double>(count)) || !(one / one == one / one)) return 1;

  auto weights = odd::Weights::load(arguments[1]);
  odd::Runner runner(*weights);
  const std::uint32_t bits[] = {0x7fc00000, 0x7f800000, 0x3fc00000, 0x00000001};
  float x[4];
  for (int at = 0; at < 4; ++at) x[at] = ingot::bit_cast<float>(bits[at]);
  for (const auto& row : *runner.forward({x, {4}})) {
    for (const float value : row) std::printf("%g ", value);
  }
}
"""


def odd_values(x):
    z = torch.complex(x, x)
    return x.exp(), x.round(), x.isnan().float(), (z == z.flip(0)).float(), torch.special.i0e(x)


def test_cmake_keeps_the_projects_fast_math_from_the_model(export, build_program):
    # The last is subnormal, and so zero to a program that is linked with -ffast-math.
    x = torch.tensor([torch.nan, torch.inf, 1.5, 1e-45])
    program = build_program(PROGRAM, CMAKE, odd=export(Function(odd_values), x))
    got = torch.tensor([float(word) for word in program.run(program.weights["odd"]).stdout.split()])
    torch.testing.assert_close(got, torch.cat(odd_values(x)), rtol=1e-5, atol=0, equal_nan=True)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_build_by_hand_is_refused(export, ingot, tmp_path, compiler):
    ingot("compile", export(torch.nn.Tanh(), torch.ones(4)), "-o", ".")
    for flag in ("-ffast-math", "-Ofast", "-ffinite-math-only"):
        command = [tool(compiler), "-std=c++17", "-E", flag, "-I", INCLUDE, tmp_path / "model.cpp"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode != 0
        assert "add -O2 -fno-fast-math" in done.stderr


def test_arithmetic_on_the_x87_is_refused():
    command = [tool("g++"), "-E", "-mfpmath=387", INCLUDE / "ingot" / "floating_point.h"]
    assert "-mfpmath=sse" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("flag", ["--use_fast_math", "--ftz=true"])
def test_the_fast_math_of_nvcc_is_refused(tmp_path, flag):
    (tmp_path / "model.cu").write_text("#include <ingot/cuda/fast_math_guard.h>\n")
    command = [real_nvcc(), "-c", flag, "-I", INCLUDE, "model.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "use_fast_math" in done.stderr
