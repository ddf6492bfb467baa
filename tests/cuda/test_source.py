"""Which kernels the compiler writes for CUDA. None of this needs the toolkit."""

import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from conformance import Function
from conformance.cases import schedules


@pytest.fixture
def compiled(tmp_path):
    """compiled(model, *inputs) gives what `ingot compile` printed, and the source."""

    def compiled(model, *inputs, **options):
        module = model if isinstance(model, nn.Module) else Function(model)
        torch.export.save(torch.export.export(module, inputs, **options), tmp_path / "model.pt2")
        command = "ingot", "compile", "model.pt2", "--target", "cuda"
        summary = subprocess.check_output(command, cwd=tmp_path, text=True)
        return summary, (tmp_path / "model.cu").read_text()

    return compiled


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(x, (768,)),
        lambda x: x.softmax(1),
        lambda x: x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6),
    ],
)
def test_a_norm_is_one_kernel_without_a_library(compiled, function):
    _, source = compiled(function, torch.ones(128, 768))
    assert source.count("call.launch(") == 1
    assert "Group::reduce" in source
    assert "gemm.h" not in source
    assert "convolution.h" not in source


def test_a_product_adds_its_own_bias_and_residual(compiled):
    x, weight, bias = torch.ones(8, 16), torch.ones(16, 16), torch.ones(16)
    _, source = compiled(lambda x, w, b: F.linear(x, w, b) + x, x, weight, bias)
    assert "call.launch(" not in source
    assert "/*can_capture=*/true" in source


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("packets", "load_packet<4>"),
        ("packets", "load_packet<8>"),
        ("shared_scans", "Group::scan"),
        ("parallel_scatters", "atomically"),
        ("shared_reductions", "Group<32, int>"),
        ("shared_reductions", "Group<256, int>"),
    ],
)
def test_the_cases_reach_their_schedules(compiled, name, text):
    case = schedules.CASES[name]()
    assert text in compiled(case.model, *case.calls[0], dynamic_shapes=case.dynamic)[1]


def test_indices_are_64_bits_wide_only_where_they_may_have_to_be(compiled):
    def source(rows):
        shapes = ({0: torch.export.Dim("rows", max=rows)},)
        return compiled(lambda x: x + 1, torch.ones(4, 1000), dynamic_shapes=shapes)[1]

    assert "Group<1, int>" in source(10**5)
    assert "Group<1, Index>" in source(10**7)


def test_the_compiler_names_what_runs_on_the_host(compiled):
    summary, source = compiled(schedules.on_the_host, torch.ones(3, 16))
    [line] = [line for line in summary.splitlines() if "on copies" in line]
    assert all(name in line for name in ("fft_rfft", "sort", "sqrt"))
    assert "mul" not in line
    assert "/*can_capture=*/false" in source


def test_a_kernel_is_not_shared_by_launches_with_other_bounds(compiled):
    sizes = {0: torch.export.Dim.DYNAMIC}
    inputs = torch.ones(8), torch.ones(20001)
    _, source = compiled(lambda x, y: (x.relu(), y.relu()), *inputs, dynamic_shapes=(sizes, sizes))
    assert "__launch_bounds__(64)" in source
    assert "__launch_bounds__(256)" in source
