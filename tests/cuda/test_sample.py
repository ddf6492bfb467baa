"""samples/cuda_stream builds as its README says, and gives eager PyTorch's result."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
import torch

from conformance.targets import NO_DEVICE, gpu, harness_compiler, real_nvcc

SOURCE = Path(__file__).parents[2] / "samples" / "cuda_stream"
SCRIPT = runpy.run_path(str(SOURCE / "export.py"))


def build_with_cmake(folder, architecture):
    real_nvcc()
    SCRIPT["main"](folder)
    options = "-GNinja", f"-DCMAKE_CUDA_ARCHITECTURES={architecture}"
    subprocess.run(["cmake", "-S", SOURCE, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder / "cuda_stream"


@torch.no_grad()
def check_against_eager(program):
    model = SCRIPT["Classifier"]().eval()
    # Batches of 8, 8 and 3: a capture, its replay, and another shape.
    images = torch.randint(256, (19, 32, 32, 3), dtype=torch.uint8)
    path = program.with_name("my images é.rgb")
    path.write_bytes(images.numpy().tobytes())
    rows = re.findall(
        r"class (\d), probability (.*)", subprocess.check_output([program, path]).decode()
    )
    want = model(images).max(1)
    assert [int(label) for label, _ in rows] == want.indices.tolist()
    assert [float(share) for _, share in rows] == pytest.approx(want.values.tolist(), abs=2e-6)

    done = subprocess.run([program, __file__], capture_output=True, text=True)
    assert done.returncode == 1
    assert "does not hold whole images" in done.stderr


def test_sample_builds_and_says_that_there_is_no_device(tmp_path):
    program = build_with_cmake(tmp_path, "80-real")
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([program, __file__], capture_output=True, text=True, env=hidden)
    assert done.returncode == 1
    assert re.match(f"cuda_stream: {NO_DEVICE}", done.stderr)


def test_sample_on_the_harness(tmp_path):
    compiler = harness_compiler()
    prefix = compiler.parents[2]
    SCRIPT["main"](tmp_path)
    subprocess.run(
        ["ingot", "compile", "classifier.pt2", "--target", "cuda"], cwd=tmp_path, check=True
    )
    weights = f'-DCLASSIFIER_WEIGHTS_PATH="{tmp_path / "classifier.weights"}"'
    files = "classifier.cu", SOURCE / "main.cpp", prefix / "lib" / "libingot_runtime.a"
    command = [compiler, weights, "-I", ".", "-I", prefix / "include", *files, "-o", "cuda_stream"]
    subprocess.run(command, cwd=tmp_path, check=True)
    check_against_eager(tmp_path / "cuda_stream")


def test_sample_on_a_gpu(tmp_path):
    gpu()
    check_against_eager(build_with_cmake(tmp_path, "native"))
