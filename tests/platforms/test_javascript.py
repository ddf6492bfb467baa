"""The module of `ingot compile --js`, as a program in TypeScript uses it."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

from platforms.building import platform_tool, run
from platforms.toolchains import zig_folder

pytestmark = pytest.mark.skipif("not config.option.platforms", reason="see ./dev platforms")

CALLER = Path(__file__).with_name("caller.mts")


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 64)
        self.layer = nn.Linear(64, 48)
        self.total = nn.Buffer(torch.zeros(48))

    def forward(self, batch, seen, shift):
        rows = self.layer(self.table(batch["ids"]) * batch["a */ b"][0]).softmax(-1)
        self.total.add_(rows.sum(0))
        seen.logical_not_()
        wide = batch["ids"] * 5_000_000_000 + shift
        return {"total": self.total + 0, "pair": (wide, None), "count": rows.shape[0]}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tally")
    torch.manual_seed(0)
    batch = {"ids": torch.tensor([1, 9, 4]), "a */ b": [torch.tensor(0.5)]}
    inputs = batch, torch.tensor([True, False]), 7
    shapes = {"ids": {0: Dim.DYNAMIC}, "a */ b": [None]}, None, Dim.DYNAMIC
    model = Tally()
    torch.export.save(
        torch.export.export(model, inputs, dynamic_shapes=shapes), folder / "tally.pt2"
    )
    (folder / "total.json").write_text(json.dumps(model(*inputs)["total"].tolist()))
    return folder / "tally.pt2"


def check_caller(folder, archive, *arguments):
    shutil.copy(CALLER, folder)
    node, options = (
        platform_tool("node"),
        ["--strict", "--module", "nodenext", "--target", "es2022"],
    )
    run(
        node,
        node.parents[1] / "lib/node_modules/typescript/bin/tsc",
        *options,
        CALLER.name,
        cwd=folder,
    )
    script = "import('./caller.mjs').then((caller) => caller.check(...process.argv.slice(1)))"
    total = archive.with_name("total.json").read_text()
    # Node must end by itself: process.exit() can deadlock with V8's background compiler.
    output = run(node, "-e", script, total, *arguments, cwd=folder, timeout=60)
    assert output == "checked\n"


def build_as_the_module_says(folder):
    for line in (folder / "tally.mjs").read_text().splitlines():
        if line.startswith("//   em++ "):
            flags = *shlex.split(line)[2:], "-Wall", "-Wextra", "-Werror"
            run(platform_tool("em++"), *flags, cwd=folder)


@pytest.mark.parametrize("options", [[], ["--embed-weights"]], ids=["file", "embedded"])
def test_emscripten(archive, tmp_path, options):
    run("ingot", "compile", archive, "--js", "--single-file", *options, "-o", tmp_path)
    build_as_the_module_says(tmp_path)
    if options:
        (tmp_path / "tally.weights").unlink()
    check_caller(tmp_path, archive)


def test_threads(request, archive, tmp_path):
    if not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    run("ingot", "compile", archive, "--js", "--single-file", "-o", tmp_path)
    flags = (
        "-O1 -fno-exceptions -mrelaxed-simd -pthread -sPTHREAD_POOL_SIZE=3 -sALLOW_MEMORY_GROWTH "
        "-sSTACK_SIZE=1MB -sEXPORTED_RUNTIME_METHODS=wasmMemory"
    )
    run(platform_tool("em++"), *flags.split(), "tally.cpp", "-o", "threads.mjs", cwd=tmp_path)
    check_caller(tmp_path, archive, "./threads.mjs")


def test_wasi(request, archive, tmp_path):
    if not request.config.getoption("extended"):
        pytest.skip("needs --extended")
    run("ingot", "compile", archive, "--js", "--single-file", "-o", tmp_path)
    flags = [
        "-target",
        "wasm32-wasi",
        "-O2",
        "-fno-exceptions",
        "-mexec-model=reactor",
        "-rdynamic",
    ]
    run(zig_folder() / "zig", "c++", *flags, "tally.cpp", "-o", "tally.wasm", cwd=tmp_path)
    check_caller(tmp_path, archive)
