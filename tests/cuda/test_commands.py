"""`run`, `verify` and `bench` with --target cuda, and the GPU's benchmark, on the harness."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from conformance.targets import harness, real_nvcc


class Decay(nn.Module):
    """Has a product, state, an input that it changes, and an index that can be out of range."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 8)
        self.calls = nn.Buffer(torch.zeros((), dtype=torch.int64))
        self.gains = nn.Buffer(torch.rand(3))

    def forward(self, x, first):
        gain = self.gains[first + self.calls]
        self.calls += 1
        return self.layer(x.mul_(0.5)) * gain


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("my modèles") / "decay.pt2"
    torch.export.save(
        torch.export.export(Decay().eval(), (torch.randn(4, 64), torch.tensor([0]))), path
    )
    return path


@pytest.fixture
def ingot(archive):
    """ingot(command, *options, status=0, **variables) gives all that it printed."""
    environment = harness().environment | {"INGOT_CACHE": str(archive.parent)}

    def ingot(command, *options, status=0, **variables):
        words = ["ingot", command, archive, "--target", "cuda", *options]
        done = subprocess.run(words, capture_output=True, text=True, env=environment | variables)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return ingot


def test_tf32_is_off_unless_asked_for(ingot):
    def verify(*options, **expected):
        # A GPU for which no product is too small for the library.
        return ingot("verify", "--tolerance", *options, CUDA_HARNESS_CAPABILITY="75", **expected)

    assert "matches libtorch" in verify("1e-6")
    assert "aten.linear" in verify("1e-6", "--tf32", status=1)
    assert "matches libtorch" in verify("1e-2", "--tf32")


def test_bench_starts_afresh_after_a_fault(ingot):
    report = json.loads(ingot("bench", "--json", "--seconds", "0.05"))
    assert report["isa"] == "cuda"
    assert report["calls"] >= 3
    assert 0 < report["min_us"] <= report["median_us"]


def test_bench_waits_for_each_call(ingot, tmp_path):
    """Only a synchronization brings a kernel's fault to light."""
    save_file({"x": torch.ones(4, 64), "first": torch.tensor([3])}, tmp_path / "inputs")
    assert "out of range" in ingot("bench", "--input", tmp_path / "inputs", status=1)


def test_products_need_no_algorithm_from_the_library(ingot):
    assert "matches libtorch" in ingot(
        "verify", CUDA_HARNESS_ALGORITHMS="0", CUDA_HARNESS_CAPABILITY="75"
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CUDA_HARNESS_DEVICES": "0"}, "there is no CUDA device"),
        ({"CUDA_HARNESS_MEMORY": "100"}, r"out of device memory for \d+ bytes of weights"),
        ({"CUDACXX": "no-such-nvcc"}, "cannot run no-such-nvcc: .* or set CUDACXX to it"),
    ],
)
def test_what_is_missing_is_named(ingot, variables, message):
    assert re.fullmatch(f"ingot: {message}\n", ingot("bench", status=1, **variables))


def test_an_unknown_architecture_is_named(ingot):
    assert "compute_12" in ingot("verify", status=1, CUDACXX=real_nvcc(), CUDAARCHS="12")


BENCHMARK_ON_THE_HARNESS = """
import contextlib, sys, threading
from benchmarks import contenders, cuda

cuda.DEVICE, cuda._captured = "cpu", contenders._in_process  # PyTorch cannot use the harness.
args = cuda.parse_arguments(sys.argv[1:])
turns = cuda.Turns(contextlib.nullcontext(), threading.Barrier(1), contextlib.nullcontext())
print(cuda.summary({name: cuda.run(args, turns, name) for name in args.names}, args.peers))
"""


def test_benchmark_checks_and_times_its_contenders(tmp_path):
    options = "--batch", "3", "--peers", "eager", "--rounds", "1", "--seconds", "0.01"
    report = subprocess.check_output(
        [sys.executable, "-c", BENCHMARK_ON_THE_HARNESS, "policy_mlp", *options],
        cwd=Path(__file__).parents[2],
        env=harness().environment | {"XDG_CACHE_HOME": str(tmp_path)},
        text=True,
    )
    assert "over Eager, 1 of 1 models" in report
