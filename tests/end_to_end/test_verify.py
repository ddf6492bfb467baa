"""`ingot verify` checks the program that `compile` makes, and passes nothing that is wrong."""

import os
import subprocess

import pytest
import torch
from torch import nn

from conformance import Function

KERNEL = """\
#include <ingot/kernel.h>

float factor();

INGOT_KERNEL("aten::OPERATOR")
inline void scaled(ingot::View<const float, 1> self, ingot::Output<float, 1> out) {
  for (ingot::Index i = 0; i < self.shape[0]; ++i) out(i) = factor() * self(i);
}
"""


@pytest.fixture
def verify(export, ingot, tmp_path):
    """verify(factor, *options) replaces a relu by a product with a number from a library."""
    export(Function(lambda x: x.relu().masked_fill(x == 0, -1e9)), torch.arange(4.0))

    def verify(factor, *options, operator="relu", status):
        (tmp_path / "kernel.h").write_text(KERNEL.replace("OPERATOR", operator))
        (tmp_path / "factor.cpp").write_text(f"float factor() {{ return {factor}; }}\n")
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, "-c", "-fPIC", "factor.cpp"], cwd=tmp_path, check=True)
        subprocess.run(["ar", "rcs", "libfactor.a", "factor.o"], cwd=tmp_path, check=True)
        flags = "--kernels", "kernel.h", "--kernel-flag=-L.", "--kernel-flag=-lfactor"
        return ingot("verify", "model.pt2", *flags, *options, status=status)

    return verify


def test_neither_a_mask_nor_an_old_build_nor_an_idle_precision_hides_an_error(verify):
    verify(1, status=0)
    assert "differs from libtorch's" in verify(1.2, status=1).stderr
    assert "differs from libtorch's" in verify(1.2, "--precision", "int4", status=1).stderr


def test_it_warns_as_compile_does(verify):
    assert "is unused" in verify(2, operator="rleu", status=0).stderr


def test_it_follows_autocast(export, ingot):
    def inside(x):
        with torch.autocast("cpu", torch.bfloat16):
            return torch.fft.rfft(x @ x).abs(), torch.linalg.matrix_power(x, 3)

    x = torch.eye(4) + 1
    ingot("verify", export(Function(inside), x))
    with torch.autocast("cpu", torch.bfloat16):
        archive = export(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)), x)
    ingot("verify", archive)
