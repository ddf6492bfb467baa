"""Fixtures that use Ingot as a customer does: export a module, call `ingot`, build with CMake."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from conformance.comparison import dense_copy, tensors
from end_to_end.customer import Customer

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Customer LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Ingot REQUIRED)
add_executable(app main.cpp)
"""


def execute(command, status, **options):
    """Runs a command and requires its exit status, unless `status` is None."""
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    if status is not None:
        assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


@dataclass
class Program:
    path: Path
    weights: dict[str, Path]  # The weights file of each model.

    def run(self, *arguments, status=0, **options):
        return execute([self.path, *arguments], status, **options)


@pytest.fixture
def export(tmp_path):
    """export(module, *inputs, name="model", **export_options) gives the path of NAME.pt2."""

    def export(module, *inputs, name="model", **options):
        path = tmp_path / f"{name}.pt2"
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.export.save(torch.export.export(module.eval(), inputs, **options), path)
        return path

    return export


@pytest.fixture
def ingot(tmp_path):
    """ingot(*arguments, status=0) runs `ingot` in the test's folder and gives the process."""

    def ingot(*arguments, status=0, **options):
        return execute(["ingot", *arguments], status, cwd=tmp_path, **options)

    return ingot


@pytest.fixture
def run_model(ingot, tmp_path):
    """run_model(archive, *calls) gives each call's outputs by key. A call is a tuple of inputs."""

    def run_model(archive, *calls, options=("--standalone",)):
        files = []
        for number, call in enumerate(calls):
            inputs = {str(i): dense_copy(x) for i, x in enumerate(tensors(call))}
            save_file(inputs, tmp_path / f"in{number}")
            files += ["--input", f"in{number}", "--output", f"out{number}"]
        ingot("run", archive, *options, *files)
        outputs = [load_file(tmp_path / f"out{number}") for number in range(len(calls))]
        # The tensors are mapped from files that the next run overwrites.
        return [{key: x.clone() for key, x in output.items()} for output in outputs]

    return run_model


@pytest.fixture
def build_program(tmp_path):
    """build_program(source, NAME=archive, ...) builds `source` with ingot_add_model.

    It gives a Program. `cmake` is more text for the end of CMakeLists.txt.
    """

    def build_program(source, cmake="", **models):
        project, build = tmp_path / "project", tmp_path / "project" / "build"
        project.mkdir(exist_ok=True)
        lines = [PROJECT]
        for name, archive in models.items():
            lines.append(f'ingot_add_model({name} MODEL "{archive}")')
            lines.append(f"target_link_libraries(app PRIVATE {name})")
        (project / "CMakeLists.txt").write_text("\n".join([*lines, cmake, ""]))
        (project / "main.cpp").write_text(source)
        execute(["cmake", "-S", project, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=Release"], 0)
        execute(["cmake", "--build", build], 0)
        return Program(
            build / "app", {name: next(build.rglob(f"{name}.weights")) for name in models}
        )

    return build_program


@pytest.fixture
def customer(tmp_path, export):
    """A CMake project that is built step by step, in folders with spaces in their names."""
    return Customer(tmp_path, export)
