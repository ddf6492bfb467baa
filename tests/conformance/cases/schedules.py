"""Programs large enough to reach each way in which a loop is spread over a GPU's threads."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from conformance import Case, Function, case

ANY = Dim.DYNAMIC


def with_nan(*shape):
    values = torch.randn(*shape)
    values.view(-1)[values.numel() // 3] = float("nan")
    return values


def packets(x, bias, table, rows, halves, flags):
    return (
        F.gelu(x + bias),
        x[:, 1:129] * 2,  # Misaligned.
        torch.cat([-x[:, 128:], x[:, :128]], 1) * x,
        table[rows] + x,
        halves * halves + 1,
        torch.where(flags, x, 0.0) > 0.5,
        x.t().contiguous(),
        x.double() + 1,
    )


def rows(x, weight, long):
    return (
        F.layer_norm(x, x.shape[-1:], weight, weight * 2),
        x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight,
        x.softmax(-1),
        x.softmax(0),
        x[:, :5].log_softmax(-1),
        long.log_softmax(-1),
        F.normalize(long, dim=1),
        F.group_norm(long.view(3, 10, -1), 2),
    )


def reductions(x, integers, waves):
    return (
        x.sum(1),
        x.amax(0),
        x.amin(1),
        x.argmax(1),
        x.var(1),
        (integers > -9).all(1),
        (integers > 8).any(),
        integers.sum(1),
        integers.to(torch.int8).amax(1),
        (integers.abs() + 1).prod(1),
        waves.sum(1),
    )


def scans(x, integers):
    return (
        x.cumsum(1),
        x.cumsum(0),
        integers.cumsum(0),
        (1 + x / 100).cumprod(1),
        x.cummax(1).values,
        torch.nonzero(integers > 0),
    )


def scatters(values, index):
    zeros = torch.zeros(50)
    return (
        zeros.index_add(0, index, values),
        zeros.scatter_reduce(0, index, values, "amax", include_self=False),
        zeros.long().scatter_add(0, index, index),
        zeros.double().scatter_reduce(0, index, values.double(), "amin"),
        zeros.scatter(0, index, values),  # The last value for each place wins.
        torch.zeros(50, 3).index_copy(0, index, values[:, None].expand(-1, 3)),
    )


def products(a, b, c, weight, bias):
    return (
        F.linear(a, weight, bias) + c,
        F.linear(a, weight, bias).relu(),
        F.linear(a[0, 0, :1], weight, bias).tanh(),
        a @ b,
        a.transpose(-1, -2) @ a,
        a[..., 1:] @ b[:1, :, 1:],
        a.transpose(0, 1) @ b[0, 0],
        torch.addmm(c[0, 0], a[0, 0], weight.t(), beta=0.5),
    )


def product_operands(dtype):
    shapes = (2, 3, 7, 12), (2, 3, 12, 5), (2, 3, 7, 9), (9, 12), (9,)
    return [torch.randn(shape).to(dtype) for shape in shapes]


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.plain = nn.Conv2d(4, 8, (3, 2), stride=(2, 1), padding=(1, 0), bias=False)
        self.same = nn.Conv2d(4, 4, 4, padding="same")
        self.grouped = nn.Conv2d(4, 6, 3, dilation=2, groups=2)
        self.depthwise = nn.Conv2d(4, 8, 3, padding=1, groups=4)
        self.line = nn.Conv1d(4, 5, 3)

    def forward(self, x):
        layers = self.plain, self.grouped, self.depthwise
        return *(layer(x) for layer in layers), (self.same(x) + x).relu(), self.line(x[..., 0])


def halves(q, k, mask):
    return (
        F.scaled_dot_product_attention(q, k, k, attn_mask=mask, enable_gqa=True),
        F.layer_norm(q, q.shape[-1:]),
        F.linear(q, k[0, 0], k[0, 0, :, 0]),
    )


def calls(make, *sizes):
    return [make(*size) for size in sizes]


CASES = {
    "packets": case(
        packets,
        torch.randn(160, 256),
        torch.randn(256),
        torch.randn(9, 256),
        torch.randint(9, (160,)),
        torch.randn(128, 136).half(),
        torch.rand(160, 256) > 0.5,
    ),
    "rows": lambda: Case(
        Function(rows),
        calls(
            lambda m, n: (torch.randn(m, n) + 3, torch.randn(n), torch.randn(3, 1500)),
            (6, 96),
            (37, 333),
        ),
        dynamic=({0: ANY, 1: ANY}, {0: ANY}, None),
    ),
    "shared_reductions": case(
        reductions,
        with_nan(130, 300),
        torch.randint(-9, 10, (5, 700)),
        torch.randn(3, 200, dtype=torch.complex64),
    ),
    "reductions_in_two_steps": lambda: Case(
        Function(lambda x: (x.mean(), x.t()[1:].amax(), x.view(2, -1).norm(dim=1))),
        calls(lambda m: (torch.randn(m, 400) + 1,), (350,), (4,)),
        dynamic=({0: ANY},),
    ),
    "shared_scans": lambda: Case(
        Function(scans),
        calls(
            lambda n, k: (torch.randn(3, n), torch.randint(-5, 6, (k,))),
            (70, 1500),
            (33, 2),
            (2, 513),
        ),
        dynamic=({1: ANY}, {0: ANY}),
    ),
    "parallel_scatters": case(
        scatters,
        torch.randn(1100),
        torch.randint(48, (1100,)),
        refused=(torch.randn(1100), torch.arange(1100)),
    ),
    "product_layouts": case(products, *product_operands(torch.float32)),
    "convolution_layouts": lambda: Case(Convolutions(), [(torch.randn(2, 4, 9, 8),)]),
}

EXTENDED_CASES = {
    "call_into_libtorch": case(
        lambda x: torch.linalg.eigvals(x * 2).real.sum() + 1, torch.randn(4, 4), libtorch=True
    ),
    "double_products": case(products, *product_operands(torch.float64)),
    "double_convolutions": lambda: Case(
        Convolutions().double(), [(torch.randn(2, 4, 9, 8).double(),)]
    ),
    **{
        f"{name}_layers": case(
            halves,
            torch.randn(2, 4, 5, 16).to(dtype),
            torch.randn(2, 2, 9, 16).to(dtype),
            torch.randn(5, 9).to(dtype),
            tolerance=torch.finfo(dtype).eps,  # Eager rounds attention's probabilities.
        )
        for name, dtype in (("float16", torch.float16), ("bfloat16", torch.bfloat16))
    },
    "float16_products": case(products, *product_operands(torch.float16)),
    "float16_convolutions": lambda: Case(
        Convolutions().half(), [(torch.randn(2, 4, 9, 8).half(),)]
    ),
}
