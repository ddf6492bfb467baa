"""A customer's CMake project, outside the checkout and with no way to reach its build."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

CHECKOUT = Path(__file__).resolve().parents[2]

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Customer LANGUAGES {languages})
{get_ingot}
{body}
"""

TWO_MODELS = """\
add_executable(app main.cpp)
ingot_add_model(scale MODEL "scale é.pt2")
ingot_add_model(shift MODEL shift.pt2 STANDALONE TARGET cpu PRECISION archive)
target_link_libraries(app PRIVATE scale shift)
ingot_install_model(scale PROGRAM app)
ingot_install_model(shift PROGRAM app DESTINATION bin)
install(TARGETS app)
"""

TWO_MODELS_SOURCE = """\
#include <ingot/program_file.h>

#include <cstdio>

#include "scale.h"
#include "shift.h"

int main() {
  const auto scales = scale::Weights::load(ingot_program_file("scale.weights"));
  const auto shifts = shift::Weights::load(ingot_program_file("shift.weights"));
  if (!scales || !shifts) return 3;
  scale::Runner first(*scales);
  shift::Runner second(*shifts);
  const float two = 2;
  std::printf("%g", *second.forward({first.forward({&two, {1}})->data, {1}})->data);
}
"""

# Each other instruction set would take as long again to build.
PORTABLE = "-DCMAKE_CXX_FLAGS=-DINGOT_WITH_AVX2=0 -DINGOT_WITH_AVX512=0"

slow = pytest.mark.skipif("not config.getoption('packaging')", reason="./dev packaging runs it")


def build_folder():
    return Path(shutil.which("ingot")).parents[1]


def clean_environment():
    """This process's environment, without Ingot's build folder."""
    environment = dict(os.environ)
    for name in ("PATH", "CMAKE_PREFIX_PATH"):
        folders = environment.get(name, "").split(os.pathsep)
        kept = [folder for folder in folders if not Path(folder).is_relative_to(build_folder())]
        environment[name] = os.pathsep.join(kept)
    return environment


def run(*command, status=0, **options):
    """Requires the exit status, and gives what the command printed on both streams."""
    options = {"env": clean_environment(), "text": True, "stderr": subprocess.STDOUT} | options
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, **options)
    assert done.returncode == status, f"{command}\n{done.stdout}"
    return done.stdout


def affine(scale, shift):
    model = nn.Linear(1, 1)
    nn.init.constant_(model.weight, scale)
    nn.init.constant_(model.bias, shift)
    return model


def unpack_archive(build, folder):
    """Packs a build with CPack, and gives the prefix that unpacking it in `folder` makes."""
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder / "packed")
    [archive] = (folder / "packed").glob("ingot-*.tar.gz")
    prefix = folder / "my prefix"
    prefix.mkdir()
    run("tar", "--extract", "--file", archive, "--strip-components=1", "--directory", prefix)
    shutil.rmtree(folder / "packed")
    return prefix


def fetch_from_git(folder):
    """Commits the working tree to a new repository, and gives CMake code that fetches that."""
    listed = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Ingot")
    return f"""\
include(FetchContent)
FetchContent_Declare(Ingot GIT_REPOSITORY "{folder.as_uri()}" GIT_TAG main)
FetchContent_MakeAvailable(Ingot)"""


class Customer:
    """`export` is the fixture of that name, which saves archives in `folder`."""

    def __init__(self, folder, export):
        self.folder, self.source, self.binary = folder, folder / "my app", folder / "my build"
        self.source.mkdir()
        self.export = lambda name, model: export(model, torch.ones(1), name=f"my app/{name}")

    def write(self, name, text):
        (self.source / name).parent.mkdir(exist_ok=True)
        (self.source / name).write_text(text)

    def write_project(self, body, get_ingot="find_package(Ingot REQUIRED)", languages="CXX"):
        text = PROJECT.format(languages=languages, get_ingot=get_ingot, body=body)
        self.write("CMakeLists.txt", text)

    def write_two_models(self, get_ingot="find_package(Ingot REQUIRED)"):
        """The program prints 2 * 3 + 10."""
        self.export("scale é", affine(3, 0))
        self.export("shift", affine(1, 10))
        self.write("main.cpp", TWO_MODELS_SOURCE)
        self.write_project(TWO_MODELS, get_ingot)

    def configure(self, *options, **keywords):
        return run("cmake", "-S", self.source, "-B", self.binary, *options, **keywords)

    def build(self, *options):
        return run("cmake", "--build", self.binary, *options)

    def ship(self, *options):
        """Installs, moves the installation and deletes the build. Gives the new prefix."""
        run("cmake", "--install", self.binary, "--prefix", self.folder / "staged", *options)
        shutil.rmtree(self.binary)
        return (self.folder / "staged").rename(self.folder / "my product")
