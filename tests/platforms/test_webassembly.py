"""The tour as a WebAssembly program, from Emscripten and from a WASI compiler."""

from pathlib import Path

import pytest

from platforms.building import platform_tool
from platforms.toolchains import build_tour, emscripten_file, zig

pytestmark = pytest.mark.skipif("not config.option.platforms", reason="see ./dev platforms")

LINK_FLAGS = "-sNODERAWFS -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=32MB -sEXIT_RUNTIME"
WITH_THREADS = "-sPTHREAD_POOL_SIZE=2 -Wno-pthreads-mem-growth"


@pytest.mark.parametrize(
    ("flags", "link_flags", "isa"),
    [
        ("", "", "simd128"),
        ("-mrelaxed-simd -pthread", WITH_THREADS, "simd128"),
        ("-DINGOT_WITH_SIMD128=0", "", "portable"),
    ],
    ids=["simd", "relaxed_with_threads", "no_simd"],
)
def test_emscripten(tour, tmp_path, flags, link_flags, isa):
    program = build_tour(
        *(tour, tmp_path, emscripten_file(), f"-DCMAKE_CXX_FLAGS={flags}"),
        f"-DCMAKE_EXE_LINKER_FLAGS={LINK_FLAGS} {link_flags}",
    )
    assert tour.check(platform_tool("node"), program.with_suffix(".js")) == isa


def test_wasi(tour, tmp_path):
    toolchain = zig(tmp_path, "WASI", "wasm32", "wasm32-wasi", "-fno-exceptions")
    program = build_tour(tour, tmp_path, toolchain)
    runner = Path(__file__).with_name("run_wasi.mjs")
    assert tour.check(platform_tool("node"), runner, program) == "simd128"
