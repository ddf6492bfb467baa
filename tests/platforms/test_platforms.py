"""The same generated files give eager's answers on each platform and instruction set."""

import dataclasses
import platform
import re
import subprocess

import pytest

from platforms.building import (
    INCLUDE,
    ROOT,
    build_driver,
    cross_build_library,
    native_library,
    run,
    tool,
)
from platforms.tour import OPTIONS

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host is not x86-64")

X86_CPUS = {
    "qemu64": "portable",  # SSE3.
    "SandyBridge": "portable",  # AVX, but not AVX2.
    "Haswell,-xsave": "portable",  # AVX2, which the operating system does not support.
    "Haswell": "avx2",
}


@pytest.fixture(params=["library", "single_file"])
def build(request, tour, tmp_path):
    """build(compiler, system, processor) gives the driver for that platform, in either form."""

    def build(compiler, system, processor):
        program = tmp_path / ("driver.exe" if system == "Windows" else "driver")
        if request.param == "library":
            library = cross_build_library(tmp_path / "library", compiler, system, processor)
            return build_driver(program, compiler, tour.sources, library, "-static")
        archive, sources = tour.sources.with_name("tour.pt2"), tmp_path / "sources"
        options = *OPTIONS, "--single-file", "--embed-weights"
        run("ingot", "compile", archive, *options, "-o", sources)
        return build_driver(program, compiler, sources, "-static", flags=["-DEMBEDDED_WEIGHTS"])

    return build


def test_the_tour_reaches_every_tuned_kernel(tour, tmp_path):
    run("ingot", "compile", tour.archive, *OPTIONS, "--least-memory", "-o", tmp_path)
    sources = "".join((folder / "tour.cpp").read_text() for folder in (tour.sources, tmp_path))
    declarations = (INCLUDE / "ingot" / "cpu" / "kernels.h").read_text()
    kernels = set(re.findall(r"void (\w+)\(Context&", declarations))
    called = set(re.findall(r"(\w+)\(\s*context,", sources))
    assert "gemm" in kernels
    assert kernels | {"parallel_for"} <= called


def test_the_tour_in_the_least_memory(tour, tmp_path):
    options = *OPTIONS, "--least-memory", "--single-file"
    run("ingot", "compile", tour.archive, *options, "-o", tmp_path)
    flags = "-DINGOT_WITH_AVX512=0", "-DINGOT_WITH_PORTABLE=0"
    program = build_driver(tmp_path / "driver", "c++", tmp_path, flags=flags)
    dataclasses.replace(tour, sources=tmp_path).check(program)


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("--target=powerpc64-linux-gnu", "little-endian"), ("--target=avr", "pointers of 32 bits")],
)
def test_a_target_that_cannot_work_stops_the_build(flag, reason):
    command = tool("clang++"), flag, "-fsyntax-only", "-xc++", INCLUDE / "ingot/os/platform.h"
    assert reason in subprocess.run(command, capture_output=True, text=True).stderr


def test_one_x86_program_runs_on_old_and_new_cpus(request, tour, build):
    if "single_file" in request.node.name and not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    # The distribution's compiler, since the start-up code that conda's links needs SSE4.2.
    compiler, qemu = tool("x86_64-linux-gnu-g++"), tool("qemu-x86_64")
    program = build(compiler, "Linux", "x86_64")
    tour.check(program)
    assert {cpu: tour.check(qemu, "-cpu", cpu, program) for cpu in X86_CPUS} == X86_CPUS


def test_aarch64(request, tour, build):
    if "single_file" in request.node.name and not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    compiler, qemu = tool("aarch64-linux-gnu-g++"), tool("qemu-aarch64")
    program = build(compiler, "Linux", "aarch64")
    armv8 = qemu, "-cpu", "cortex-a53"
    assert tour.check(*armv8, program) == "neon"
    assert tour.check(*armv8, program, INGOT_ISA="portable") == "portable"
    assert tour.check(qemu, "-cpu", "neoverse-n1", program) == "neon"  # With the dot product.
    assert tour.check(qemu, "-cpu", "max", program) == "neon"  # With I8MM and BF16.


def test_windows(wine, tour, build):
    compiler, loader = tool("x86_64-w64-mingw32-g++"), tool("wine")
    program = build(compiler, "Windows", "AMD64")
    best = tour.check(loader, program, **wine)
    for isa in ("portable", "avx2"):
        assert tour.check(loader, program, INGOT_ISA=isa, **wine) in (isa, best)


def test_the_workaround_for_windows_leaves_no_aligned_move(tmp_path):
    """With GCC for Linux, since Debian's MinGW is patched to have none anyway."""
    (tmp_path / "windows.h").write_text(
        "#define _WIN32\n#include <ingot/cpu/windows_stack.h>\n#undef _WIN32\n"
    )

    def has_aligned_moves(*flags):
        sources, output = ROOT / "runtime_support" / "src", tmp_path / "pack.o"
        flags += "-std=c++17", "-O2", "-I", INCLUDE, "-I", sources
        run(tool("g++"), *flags, "-c", sources / "cpu" / "pack.cpp", "-o", output)
        return bool(re.search(r"vmov(aps|apd|dqa)", run(tool("objdump"), "-d", output)))

    assert has_aligned_moves()
    assert not has_aligned_moves("-include", tmp_path / "windows.h")


def test_clang_is_right_under_the_parts_of_fast_math_that_it_does_not_announce(tour, tmp_path):
    flags = "-ffast-math", "-fno-finite-math-only", "-DINGOT_WITH_AVX512=0"
    library = native_library()
    tour.check(
        build_driver(tmp_path / "driver", tool("clang++"), tour.sources, library, flags=flags)
    )
