"""Builds a model with Emscripten as the manual says, and keeps it running under Node."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor

from .artifacts import NotRun
from .contenders import Contender
from .models import Model

LINK_FLAGS = "-O1 --no-entry -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB"


def in_node(model: Model, threads: int, flags: str = "", precision: str = "fp32") -> Contender:
    if "INGOT_PLATFORM_TOOLS" not in os.environ:
        raise NotRun("it needs `./dev wasm --bench`")
    tools = Path(os.environ["INGOT_PLATFORM_TOOLS"], "bin")
    temporary = tempfile.TemporaryDirectory()
    folder = Path(temporary.name)
    options = f"--js --single-file --quiet --name model --precision {precision}"
    commands: list[list[str | Path]] = [
        ["ingot", "compile", model.archive(), *options.split()],
        [tools / "em++", *f"-O2 -fno-exceptions {flags} -c model.cpp".split()],
        [tools / "em++", *f"model.o {LINK_FLAGS} -o model.wasm".split()],
    ]
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    print(f"{model.name}.wasm has {(folder / 'model.wasm').stat().st_size} bytes {flags}")
    for number, tensor in enumerate(model.inputs):
        (folder / f"input{number}").write_bytes(tensor.numpy().tobytes())
    inputs = json.dumps([[str(tensor.dtype), tensor.shape] for tensor in model.inputs])
    script = Path(__file__).with_name("node_driver.mjs")
    node = subprocess.Popen(
        [tools / "node", script, inputs],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def outputs() -> list[Tensor]:
        assert node.stdout
        shape = json.loads(node.stdout.readline())
        data = bytearray((folder / "output").read_bytes())
        os.sched_setaffinity(node.pid, os.sched_getaffinity(0))
        return [torch.frombuffer(data, dtype=torch.float32).view(shape)]

    def median_us(seconds: float) -> float:
        assert node.stdout
        print(seconds, file=node.stdin, flush=True)
        return float(node.stdout.readline())

    def close() -> None:
        node.communicate()
        temporary.cleanup()

    return Contender(outputs, median_us, close)
