"""All the support code fits in one source file, for each platform."""

import pytest

from platforms.building import DRIVER, INCLUDE, ROOT, STRICT, run, tool
from platforms.tour import OPTIONS


@pytest.fixture(scope="module")
def sources(tour):
    folder = tour.sources.with_name("single")
    options = *OPTIONS, "--single-file", "--c-api"
    run("ingot", "compile", folder.with_name("tour.pt2"), *options, "-o", folder)
    return folder


def test_the_tour_holds_every_source_of_the_library(sources):
    """So the tests below find any two files whose local names clash."""
    library, text = ROOT / "runtime_support" / "src", (sources / "tour.cpp").read_text()
    paths = [path for path in library.rglob("*.cpp") if "INGOT_ABI" in path.read_text()]
    names = [path.relative_to(library) for path in paths]
    missing = [str(name) for name in names if f"// ==== {name} =" not in text]
    # Two serve the compiler, and two --least-memory.
    unused = "narrow_weights", "cpu/scratch_sizes", "cpu/compact_bytes", "cpu/compact_floats"
    assert set(missing) == {f"{name}.cpp" for name in unused}


def test_the_tour_runs_without_the_library(tour, sources, tmp_path):
    # One instruction set, little optimized, takes a fraction of the time.
    flags = ["-std=c++17", "-O1", *STRICT, "-DINGOT_WITH_AVX2=0", "-DINGOT_WITH_AVX512=0"]
    model, program = tmp_path / "tour.o", tmp_path / "driver"
    run("c++", *flags, "-c", sources / "tour.cpp", "-o", model)
    run("c++", *flags, "-I", INCLUDE, "-I", sources, DRIVER, model, "-o", program)
    assert tour.check(program, INGOT_ISA="portable") == "portable"


@pytest.mark.parametrize("compiler", ["clang++", "aarch64-linux-gnu-g++", "x86_64-w64-mingw32-g++"])
def test_other_compilers_accept_it_without_warnings(sources, compiler):
    run(tool(compiler), "-std=c++20", *STRICT, "-fsyntax-only", sources / "tour.cpp")
