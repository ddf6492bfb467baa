"""Which kernels the compiler writes for CUDA. None of this needs the toolkit."""

import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from conformance import Function
from conformance.cases import devices, schedules


@pytest.fixture
def compiled(tmp_path):
    """compiled(model, *inputs) gives what `ingot compile` printed, and the source."""

    def compiled(model, *inputs, flags=(), **options):
        module = model if isinstance(model, nn.Module) else Function(model)
        torch.export.save(torch.export.export(module, inputs, **options), tmp_path / "model.pt2")
        command = "ingot", "compile", "model.pt2", "--target", "cuda", *flags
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


def test_a_product_and_what_follows_it_are_one_kernel(compiled):
    x, weight, bias = torch.ones(8, 16), torch.ones(16, 16), torch.ones(16)
    _, source = compiled(lambda x, w, b: F.gelu(F.linear(x, w, b)) + x, x, weight, bias)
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


def test_a_sum_that_was_short_at_export_gets_a_block(compiled):
    shapes = ({0: torch.export.Dim("length")},)
    assert "Group<512," in compiled(lambda x: x.sum(), torch.ones(8), dynamic_shapes=shapes)[1]


def test_the_compiler_names_what_runs_on_the_host(compiled):
    summary, source = compiled(lambda x: torch.linalg.eigvals(x * 2).real, torch.ones(4, 4))
    [line] = [line for line in summary.splitlines() if "on copies" in line]
    assert "eigvals" in line
    assert "mul" not in line
    assert "/*can_capture=*/false" in source


def test_the_compiler_names_a_loop_with_one_thread(compiled):
    summary, _ = compiled(lambda x: (x.logcumsumexp(0), x.cumsum(0)), torch.ones(10_000))
    [line] = [line for line in summary.splitlines() if "too few threads" in line]
    assert "logcumsumexp" in line


def sample_next_token(logits):
    best, tokens = logits.topk(50)
    chances, order = best.softmax(-1).sort(descending=True)
    kept = chances.masked_fill(chances.cumsum(-1) - chances > 0.9, 0)
    return tokens.gather(1, order.gather(1, torch.multinomial(kept, 1)))


@pytest.mark.parametrize(
    ("function", "shape", "libraries"),
    [
        (sample_next_token, (2, 50_000), set()),
        (lambda x: torch.linalg.solve(x, torch.linalg.cholesky(x)), (40, 40), set()),
        (lambda x: torch.fft.rfft(x).sqrt(), (3, 16), {"fourier"}),
        (lambda x: x.median(), (5000,), {"long_sort"}),
    ],
)
def test_nothing_waits_for_the_host(compiled, function, shape, libraries):
    summary, source = compiled(function, torch.ones(shape))
    assert "/*can_capture=*/true" in source
    assert "too few threads" not in summary
    heavy = "fourier", "long_sort", "decompositions"
    assert {name for name in heavy if f"<ingot/cuda/{name}.h>" in source} == libraries


def test_attention_over_a_cache_has_limits_and_no_mask(compiled):
    def step(query, cache, position):
        seen = torch.arange(cache.shape[2]) <= position
        return F.scaled_dot_product_attention(query, cache, cache, attn_mask=seen)

    inputs = torch.ones(1, 2, 1, 64), torch.ones(1, 2, 4096, 64), torch.tensor([[7]])
    _, source = compiled(step, *inputs)
    assert "arguments.key_limits" in source
    assert "_mask = " not in source
    assert source.count("call.launch(") == 1


def test_bytes_are_multiplied_as_bytes(compiled):
    _, source = compiled(nn.Linear(64, 32), torch.ones(8, 64), flags=("--precision", "int8"))
    assert "Gemm<std::int8_t, std::int32_t>" in source


def test_cudnn_takes_what_follows_a_large_16_bit_convolution(compiled):
    case = devices.large_convolutions()
    _, source = compiled(case.model, *case.calls[0])
    assert source.count("arguments.bias = ") == 2  # The last is added as its result is transposed.
    assert source.count("arguments.has_relu = true") == 2
    assert source.count("arguments.addend = ") == 1


def test_a_kernel_is_not_shared_by_launches_with_other_bounds(compiled):
    sizes = {0: torch.export.Dim.DYNAMIC}
    inputs = torch.ones(8), torch.ones(20001)
    _, source = compiled(lambda x, y: (x.relu(), y.relu()), *inputs, dynamic_shapes=(sizes, sizes))
    assert "__launch_bounds__(64)" in source
    assert "__launch_bounds__(256)" in source
