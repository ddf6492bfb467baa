"""Generated code and the support library draw no warnings."""

import pytest
import torch

from conformance import Function
from platforms.building import INCLUDE, STRICT, run, tool


def foregone_conclusions(unsigned, x):
    return unsigned.long() < 0, x < x, (x & 4) == 3, (x > 3) & (x < 2), x.bool().long() == 2


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparisons")
    inputs = torch.ones(8, dtype=torch.uint8), torch.ones(8, dtype=torch.int64)
    torch.export.save(torch.export.export(Function(foregone_conclusions), inputs), folder / "c.pt2")
    run("ingot", "compile", folder / "c.pt2", "-o", folder)
    return folder / "c.cpp"


# test_platforms.py has the distribution's GCC, with optimization and as C++17.
@pytest.mark.parametrize(
    ("compiler", "standard"), [("g++", 20), ("clang++", 17), ("clang++", 20)], ids=str
)
def test_there_are_no_warnings(tour, comparisons, compiler, standard):
    flags = [*STRICT, f"-std=c++{standard}", "-fsyntax-only", "-I", INCLUDE]
    run(tool(compiler), *flags, tour.sources / "tour.cpp", comparisons)
