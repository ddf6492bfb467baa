"""Models on a Cortex-M with no operating system and no heap, under QEMU."""

import re
import sys

import pytest

from platforms.building import ROOT, run, tool
from platforms.toolchains import PROJECT, build_project, build_tour, cortex_m

pytestmark = pytest.mark.skipif("not config.option.platforms", reason="see ./dev platforms")

SAMPLE = ROOT / "samples" / "keyword_spotting"
# With -icount, the board's clock of 25 MHz ticks once in this many.
INSTRUCTIONS_PER_TICK = 40


def qemu(board, program):
    options = "-nographic -icount shift=0 -semihosting-config enable=on,chardev=out"
    console = "-chardev stdio,id=out -serial none -monitor none"
    return tool("qemu-system-arm"), "-M", board, *f"{options} {console}".split(), "-kernel", program


@pytest.mark.parametrize(
    ("board", "cpu", "large_ram", "options"),
    [
        ("mps2-an386", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16", "0x21000000", ["--least-memory"]),
        ("mps2-an500", "-mcpu=cortex-m7 -mfpu=fpv5-d16", "0x60000000", []),
    ],
    ids=["m4_in_least_memory", "m7"],
)
def test_the_tour(request, tour, tmp_path, board, cpu, large_ram, options):
    if not options and not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    places = f"-Wl,--gc-sections,--undefined=kVectors,--section-start=.vectors=0,-Tdata={large_ram}"
    program = build_tour(
        *(tour, tmp_path, cortex_m(cpu, f"--specs=rdimon.specs {places}")),
        f"-DMORE_SOURCES={PROJECT / 'semihosted_start.cpp'}",
        options=options,
    )
    assert tour.check(*qemu(board, program)) == "portable"


def test_keyword_spotting(tmp_path):
    tool("espeak-ng")
    run(sys.executable, SAMPLE / "export.py", tmp_path)
    expected = (tmp_path / "expected.txt").read_text().split()

    def spot(*definitions):
        build_project(SAMPLE, tmp_path, SAMPLE / "cortex-m4.cmake", *definitions)
        output = run(*qemu("mps2-an386", tmp_path / "keyword_spotting"))
        assert re.findall(r"heard (\w+)", output) == expected
        ticks, stack = (int(re.search(rf"(\d+) {end}", output)[1]) for end in ("ticks", "bytes"))
        return ticks * INSTRUCTIONS_PER_TICK, stack

    instructions, stack = spot()
    program = tmp_path / "keyword_spotting"
    flash, data, zeros = map(int, run("arm-none-eabi-size", program).split()[6:9])
    code = flash - (tmp_path / "ingot_models" / "keywords" / "keywords.weights").stat().st_size
    assert code < 64_000
    assert data + zeros + stack < 64_000
    assert not re.search(r"malloc|sbrk", run("arm-none-eabi-nm", program))
    flags = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -DINGOT_WITH_DSP=0"
    without_dsp, _ = spot(f"-DCMAKE_CXX_FLAGS={flags}")
    assert instructions < 0.7 * without_dsp
    print(f"{code=} ram={data + zeros} {stack=} {instructions=} {without_dsp=}")
