"""The CUDA support library on the host harness: its library calls, its kernels and its runner."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

from conformance.targets import count_gpus, harness_compiler, real_nvcc

HERE = Path(__file__).parent
WIDTH = 32
LIBRARY_TESTS = "gemm_layouts", "gemm_epilogues", "gemm_batches", "convolutions", "borrowed_context"
KERNEL_TESTS = (
    *(f"attention_{part}" for part in ("sizes", "masks", "runs", "types")),
    "recurrent_layers",
)
RUNNER_TESTS = (
    "repeated_shape",
    "graph_cache",
    "host_views",
    "outputs_as_inputs",
    "state",
    "weight_swaps",
    "kernel_faults",
    "devices",
    "untouched_first_device",
    "scratch_near_the_limit",
    "too_little_memory",
    "own_capture",
    "own_memory",
    "own_memory_with_heap",
    "invalidated_capture",
    "failures",
)


class Tally(nn.Module):
    """Has a product, a convolution, a lookup, state and an input that it changes. All are exact."""

    def __init__(self, scale):
        super().__init__()
        self.layer = nn.Linear(WIDTH, WIDTH)
        self.filter = nn.Conv1d(WIDTH, WIDTH, 3, padding=1, bias=False)
        self.table = nn.Embedding.from_pretrained(torch.arange(5.0)[:, None].repeat(1, WIDTH))
        self.calls = nn.Buffer(torch.zeros(()))
        self.layer.weight.data = scale * torch.eye(WIDTH)
        nn.init.zeros_(self.layer.bias)
        nn.init.dirac_(self.filter.weight)

    def forward(self, x, ids, total):
        self.calls += 1
        total += 1
        return self.filter(self.layer(x).T[None])[0].T + self.table(ids) + self.calls


class Repeat(nn.Module):
    """Has a sort, an output whose size has no bound, and a random number."""

    def forward(self, x, counts):
        return x.sort().values.repeat_interleave(counts), torch.rand(1)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(compiler, folder, *arguments):
    """Compiles against the support library, in `folder`."""
    flags = "-std=c++17", "-arch=native"
    run(compiler, *flags, "-I", HERE.parents[2] / "runtime_support/include", *arguments, cwd=folder)


def link(compiler, folder, *sources):
    runtime = Path(shutil.which("ingot")).parents[1] / "lib" / "libingot_runtime.a"
    build(compiler, folder, "-I", ".", *sources, runtime, "-lcublasLt", "-lcudnn", "-o", "program")
    return folder / "program"


@pytest.fixture(scope="module", params=["harness", "gpu"])
def compiler(request):
    if request.param == "harness":
        return harness_compiler()
    if count_gpus() == 0:
        pytest.skip("there is no GPU")
    return real_nvcc()


def test_library_calls(compiler, tmp_path):
    program = link(compiler, tmp_path, HERE / "library_calls.cu")
    for name in LIBRARY_TESTS:
        run(program, name)
        # The harness then offers no algorithm, which leaves the work to the plain kernels.
        run(program, name, env=os.environ | {"CUDA_HARNESS_ALGORITHMS": "0"})


def test_fused_kernels(compiler, tmp_path):
    program = link(compiler, tmp_path, HERE / "fused_kernels.cu")
    # Every problem fills the smaller device, and none the larger. One kind splits floats.
    for multiprocessors, capability in itertools.product(("1", "132"), ("86", "90")):
        device = {
            "CUDA_HARNESS_MULTIPROCESSORS": multiprocessors,
            "CUDA_HARNESS_CAPABILITY": capability,
        }
        for name in KERNEL_TESTS:
            run(program, name, env=os.environ | device)


def compile_model(folder, name, module, inputs, dynamic):
    program = torch.export.export(module.eval(), inputs, dynamic_shapes=dynamic)
    torch.export.save(program, folder / f"{name}.pt2")
    run(
        "ingot", "compile", f"{name}.pt2", "-o", ".", "--target", "cuda", "--standalone", cwd=folder
    )


def test_runner(tmp_path):
    compiler, rows = harness_compiler(), {0: Dim("rows")}
    inputs = torch.ones(4, WIDTH), torch.zeros(4, dtype=torch.int64), torch.zeros(2)
    compile_model(tmp_path, "tally", Tally(2), inputs, (rows, rows, None))
    compile_model(tmp_path, "retrained", Tally(3), inputs, (rows, rows, None))
    compile_model(tmp_path, "repeat", Repeat(), (torch.ones(4), inputs[1]), (rows, rows))
    build(compiler, tmp_path, "-c", "tally.cu", "repeat.cu")
    for library in ("cublasLt", "cudnn"):
        assert library in run("nm", "-u", tmp_path / "tally.o")
        assert library not in run("nm", "-u", tmp_path / "repeat.o")
    program = link(compiler, tmp_path, HERE / "runner_promises.cu", "tally.o", "repeat.o")
    for name in RUNNER_TESTS:
        run(program, name, cwd=tmp_path)
