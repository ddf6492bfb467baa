"""The same generated files give eager's answers on each platform and instruction set."""

import os
import platform
import re
import subprocess

import pytest

from platforms.building import (
    INCLUDE,
    build_driver,
    cross_build_library,
    native_library,
    tool,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host is not x86-64")

X86_CPUS = {
    "qemu64": "portable",  # SSE3.
    "SandyBridge": "portable",  # AVX, but not AVX2.
    "Haswell,-xsave": "portable",  # AVX2, which the operating system does not support.
    "Haswell": "avx2",
}


def test_the_tour_reaches_every_tuned_kernel(tour):
    declarations = (INCLUDE / "ingot" / "cpu" / "kernels.h").read_text()
    kernels = set(re.findall(r"void (\w+)\(Context&", declarations))
    called = set(re.findall(r"(\w+)\(\s*context,", (tour.sources / "tour.cpp").read_text()))
    assert "gemm" in kernels
    assert kernels | {"parallel_for"} <= called


def test_one_x86_program_runs_on_old_and_new_cpus(tour, tmp_path):
    # The distribution's compiler, since the start-up code that conda's links needs SSE4.2.
    compiler, qemu = tool("x86_64-linux-gnu-g++"), tool("qemu-x86_64")
    library = cross_build_library(tmp_path / "library", compiler, "Linux", "x86_64")
    program = build_driver(tmp_path / "driver", compiler, tour.sources, library)
    tour.check(program)
    assert {cpu: tour.check(qemu, "-cpu", cpu, program) for cpu in X86_CPUS} == X86_CPUS


def test_aarch64(tour, tmp_path):
    compiler, qemu = tool("aarch64-linux-gnu-g++"), tool("qemu-aarch64")
    library = cross_build_library(tmp_path / "library", compiler, "Linux", "aarch64")
    program = build_driver(tmp_path / "driver", compiler, tour.sources, library, "-static")
    armv8 = qemu, "-cpu", "cortex-a53"
    assert tour.check(*armv8, program) == "neon"
    assert tour.check(*armv8, program, INGOT_ISA="portable") == "portable"


@pytest.fixture
def wine(request, tmp_path):
    """The variables for a Wine of the test's own."""
    if not request.config.getoption("windows"):
        pytest.skip("needs --windows")
    server = tool("wineserver")
    variables = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    # Without these, a new prefix offers to download a browser and .NET, and a crash opens a window.
    yield variables | {"WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe="}
    subprocess.run([server, "--wait"], env=os.environ | variables, timeout=60)


def test_windows(wine, tour, tmp_path):
    compiler, loader = tool("x86_64-w64-mingw32-g++"), tool("wine")
    library = cross_build_library(tmp_path / "library", compiler, "Windows", "AMD64")
    program = build_driver(tmp_path / "driver.exe", compiler, tour.sources, library, "-static")
    best = tour.check(loader, program, **wine)
    for isa in ("portable", "avx2"):
        assert tour.check(loader, program, INGOT_ISA=isa, **wine) in (isa, best)


def test_clang_is_right_under_the_parts_of_fast_math_that_it_does_not_announce(tour, tmp_path):
    flags = "-ffast-math", "-fno-finite-math-only", "-DINGOT_WITH_AVX512=0"
    library = native_library()
    tour.check(
        build_driver(tmp_path / "driver", tool("clang++"), tour.sources, library, flags=flags)
    )
