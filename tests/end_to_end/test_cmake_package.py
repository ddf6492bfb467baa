"""A customer's project builds a model with find_package(Ingot) and ingot_add_model."""

import shutil
import subprocess
from pathlib import Path

import torch
from torch import nn

SOURCE = """\
#include "scorer.h"

int main(int, char** argv) { return scorer::Weights::load(argv[1]) ? 0 : 3; }
"""

# The C library has a features.h too.
PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Customer LANGUAGES CXX)
find_package(Ingot 0.1 REQUIRED)
ingot_add_model(features MODEL "my model.pt2")
add_executable(app main.cpp)
target_link_libraries(app PRIVATE features)
"""

PRINTING = """\
#include <cstdio>

#include "features.h"

int main() {
  const auto weights = features::Weights::load(FEATURES_WEIGHTS_PATH);
  features::Runner runner(*weights);
  const float two = 2;
  std::printf("%g", *runner.forward({&two, {1}})->data);
}
"""


def test_a_program_loads_its_weights_and_needs_no_libtorch(export, build_program):
    program = build_program(SOURCE, scorer=export(nn.Linear(4, 2), torch.ones(1, 4)))
    program.run(program.weights["scorer"])
    program.run("missing.weights", status=3)
    libraries = subprocess.check_output(["ldd", program.path], text=True)
    assert "libtorch" not in libraries
    assert "libc10" not in libraries


def cmake(*arguments):
    return subprocess.check_output(["cmake", *map(str, arguments)], text=True)


def test_an_installation_builds_and_rebuilds_a_model_in_awkward_paths(export, tmp_path):
    project, build, prefix = tmp_path / "my app", tmp_path / "my build", tmp_path / "my prefix"
    cmake("--install", Path(shutil.which("ingot")).parents[1], "--prefix", tmp_path / "moved")
    (tmp_path / "moved").rename(prefix)

    def export_scale(scale):
        model = nn.Linear(1, 1, bias=False)
        nn.init.constant_(model.weight, scale)
        return export(model, torch.ones(1), name="my app/my model")

    archive = export_scale(3)
    (project / "CMakeLists.txt").write_text(PROJECT)
    (project / "main.cpp").write_text(PRINTING)
    cmake("-S", project, "-B", build, f"-DIngot_ROOT={prefix}", "-DCMAKE_BUILD_TYPE=Debug")
    assert " -O2 " in cmake("--build", build, "--verbose")
    assert subprocess.check_output([build / "app"]) == b"6"
    assert "Compiling the model" not in cmake("--build", build)

    export_scale(5)
    cmake("--build", build)
    assert subprocess.check_output([build / "app"]) == b"10"
    (prefix / "bin" / "ingot").touch()
    assert "Compiling the model" in cmake("--build", build)
    subprocess.run([prefix / "bin" / "ingot", "verify", archive], check=True)
