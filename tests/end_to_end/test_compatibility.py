"""A program and a weights file from version 0.1 work with the code that is generated today."""

import json
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")
ARCHIVE = Path(__file__).parents[1] / "archives" / "torch-2.13" / "conv_tied.pt2"


def test_a_released_program_runs_on_a_released_weights_file(build_program):
    program = build_program((RELEASED / "program.cpp.in").read_text(), conv_tied=ARCHIVE)
    call = json.loads(ARCHIVE.with_suffix(".expected.json").read_text())
    image = " ".join(map(str, call["inputs"][0]["values"]))
    for weights in RELEASED / "format_1" / "conv_tied.weights", program.weights["conv_tied"]:
        scores = [float(line) for line in program.run(weights, input=image).stdout.split()]
        assert scores == pytest.approx(call["outputs"][0]["values"], abs=1e-5)
