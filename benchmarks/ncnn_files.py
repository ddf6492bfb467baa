"""Converts a traced model for ncnn. It is a program, since ncnn may crash on what pnnx gives it."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

TYPES = {torch.float32: "f32", torch.float64: "f64", torch.int64: "i64"}


def ncnn_call(
    param: Path, inputs: Sequence[Tensor], outputs: int, threads: int
) -> Callable[[], list[Tensor]]:
    """ncnn has no batch dimension, so that is dropped from inputs and missing from outputs."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(param)) or net.load_model(str(param.with_suffix(".bin"))):
        raise RuntimeError("ncnn lacks a layer")
    arrays = [
        (x[0] if len(x) == 1 else x).to(torch.int32 if x.dtype == torch.long else x.dtype).numpy()
        for x in inputs
    ]
    given = [ncnn.Mat(array).clone() for array in arrays]

    def call() -> list[Tensor]:
        with net.create_extractor() as extractor:
            for number, mat in enumerate(given):
                extractor.input(f"in{number}", mat)
            return [extractor.extract(f"out{number}")[1] for number in range(outputs)]

    return call


def main(traced: Path, example: Path) -> int:
    import numpy as np

    inputs, expected = torch.load(example)
    # Its Python wrapper goes on to import code that it generates, which is often not valid.
    shapes = ",".join(f"{list(x.shape)}{TYPES[x.dtype]}".replace(" ", "") for x in inputs)
    subprocess.run(
        [Path(sys.executable).with_name("pnnx"), traced, f"inputshape={shapes}", "fp16=0"]
    )
    got = ncnn_call(traced.with_suffix(".ncnn.param"), inputs, len(expected), 1)()
    pairs = zip(got, tree_leaves(expected), strict=True)
    errors = [
        (torch.tensor(np.array(x)).view_as(y) - y).abs().max() / y.abs().max() for x, y in pairs
    ]
    return int(not all(error <= 1e-3 for error in errors))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
