"""Builds the support library and the driver as a customer would, with warnings as errors."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DRIVER = Path(__file__).with_name("driver.cpp")
INCLUDE = ROOT / "runtime_support" / "include"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fno-exceptions", "-fno-rtti"]
CCACHE = ["ccache"] if shutil.which("ccache") else []


def tool(name):
    """The path of a program, without which the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def platform_tool(name):
    """A program of environment.yml, which `./dev platforms` installs."""
    folder = os.environ.get("INGOT_PLATFORM_TOOLS") or pytest.skip("see ./dev platforms")
    return Path(folder, "bin", name)


def native_library():
    return Path(tool("ingot")).parents[1] / "lib" / "libingot_runtime.a"


def run(*command, timeout=900, **options):
    """Gives the standard output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[:4000]}"
    return done.stdout


def cross_build_library(folder, compiler, system, processor):
    settings = {
        "CMAKE_SYSTEM_NAME": system,
        "CMAKE_SYSTEM_PROCESSOR": processor,
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_COMPILER_LAUNCHER": "".join(CCACHE),
        "CMAKE_COMPILE_WARNING_AS_ERROR": "ON",
        "INGOT_BUILD_COMPILER": "OFF",
        "INGOT_BUILD_TESTS": "OFF",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", folder, "-GNinja", *definitions)
    run("cmake", "--build", folder, "--target", "ingot_runtime", "--parallel", "2")
    return folder / "lib" / "libingot_runtime.a"


def build_driver(program, compiler, sources, *link_arguments, flags=()):
    """`sources` is the folder of tour.h and tour.cpp."""
    # Relative paths let the compiler cache recognize the files in another temporary folder.
    objects = [program.with_name(f"{program.stem}_{part}.o") for part in ("driver", "tour")]
    for source, output in zip((DRIVER, "tour.cpp"), objects, strict=True):
        command = [compiler, "-std=c++17", "-O2", *STRICT, *flags, "-I.", "-I", INCLUDE]
        run(*CCACHE, *command, "-c", source, "-o", output, cwd=sources)
    run(compiler, *objects, *link_arguments, "-pthread", "-o", program)
    return program
