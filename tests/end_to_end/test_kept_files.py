"""No command writes over one of its inputs, or over source that is the user's own."""

import os

import pytest
import torch
from safetensors.torch import save_model
from torch import nn


@pytest.fixture
def files(export, ingot, tmp_path):
    """files() gives the contents of an archive, its checkpoint, its source and the user's."""
    model = nn.Linear(2, 2)
    ingot("compile", export(model, torch.ones(2)), "-o", "gen")
    (tmp_path / "checkpoint").mkdir()
    save_model(model, tmp_path / "checkpoint" / "part.safetensors")
    for name in "own.cpp", "other.h", "api_c.h":
        (tmp_path / name).write_text("int main() {}\n")
    os.mkfifo(tmp_path / "pipe")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_such_an_output_is_refused(files, ingot):
    before = files()
    for words, cause in {
        "compile --name own": "Ingot did not generate it",
        "compile --name other": "Ingot did not generate it",
        "compile --name api --c-api": "Ingot did not generate it",
        "build --weights-output model.pt2": "it is an input",
        "build --weights-output pipe": "it is not a regular file",
        "run --output model.pt2": "it is an input",
        "repack --weights checkpoint -o checkpoint/part.safetensors": "it is an input",
        "repack --against gen/model.cpp -o gen/model.cpp": "it is an input",
    }.items():
        command, *options = words.split()
        assert cause in ingot(command, "model.pt2", *options, status=1).stderr
        assert files() == before


def test_generated_files_are_replaced_even_under_a_notice(files, ingot, tmp_path):
    before, header = files(), tmp_path / "gen" / "model.h"
    header.write_text("// A notice of the user's.\n" + header.read_text())
    ingot("compile", "model.pt2", "-o", "gen")
    ingot("repack", "model.pt2", "--against", "gen/model.weights", "-o", "gen/model.weights")
    assert files() == before
