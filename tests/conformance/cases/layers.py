"""The operators behind the tuned kernels, in forms that the usual architectures do not reach."""

import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.export import Dim

from conformance import Case, Function, case

ANY = Dim.DYNAMIC


class Each(nn.Module):
    """Applies every layer to the same input, so that they share one build."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


def convolutions_2d():
    model = Each(
        nn.Conv2d(24, 40, 3, padding=1),
        nn.Conv2d(24, 48, (2, 3), stride=(2, 1), dilation=(1, 2), groups=2, bias=False),
        nn.Conv2d(24, 48, 3, groups=24),
        nn.Conv2d(24, 24, 5, stride=2, padding=2, groups=24),
        nn.Conv2d(24, 1, 1),
        nn.Conv2d(24, 7, 4, padding="same"),
        nn.Conv2d(24, 5, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose2d(24, 18, 2, stride=2),
        nn.ConvTranspose2d(24, 6, 3, stride=2, padding=1, output_padding=1, groups=3, dilation=2),
        nn.GroupNorm(4, 24),
        nn.InstanceNorm2d(24, affine=True),
        nn.Softmax(1),
    )
    calls = [(randn(n, 24, h, w),) for n, h, w in [(2, 20, 22), (1, 9, 31), (3, 33, 10)]]
    return Case(model, calls, ({0: ANY, 2: ANY, 3: ANY},), refused=(randn(1, 24, 2, 2),))


def convolutions_in(dtype, tolerance):
    model = Each(
        nn.Conv1d(6, 4, 3, 2, 1, groups=2), nn.ConvTranspose1d(6, 3, 4, 3), nn.Linear(17, 5)
    )
    return lambda: Case(model.to(dtype), [(randn(2, 6, 17, dtype=dtype),)], tolerance=tolerance)


def products(a, b, v):
    square = a @ a.transpose(-1, -2)
    return (
        square,
        a @ b,
        a[0, 0] @ b,
        a @ v,
        v @ b,
        torch.einsum("bhik,hkj->bij", a, b),
        torch.einsum("...ii->...i", square),
        torch.baddbmm(v[:5], a[0], b, beta=0.5, alpha=2),
        (a * 8).long() @ (b * 8).long(),
    )


def dynamic_products():
    calls = [(randn(n, 3, m, 20), randn(3, 20, 5), randn(20)) for n, m in [(2, 7), (1, 1), (4, 37)]]
    return Case(Function(products), calls, ({0: ANY, 2: ANY}, None, None))


def attention_forms(q, k, v, keep):
    attend = F.scaled_dot_product_attention
    shared = [x.repeat_interleave(2, 1) for x in (k, v)]
    return (
        attend(q, k, v, enable_gqa=True, is_causal=True),
        attend(q, *shared, keep, scale=0.3),
        attend(q, k[:, :1], v[:, :1], keep.float()),
        attend(q[0, 0], k[0, 0], v[0, 0]),
        attend(q.double(), k.double(), v.double(), keep, enable_gqa=True),
    )


def dynamic_attention():
    def call(n, queries, keys):
        keep = torch.rand(queries, keys) > 0.4
        keep[0] = False
        return randn(n, 4, queries, 24), randn(n, 2, keys, 24), randn(n, 2, keys, 10), keep

    sizes = {0: ANY, 2: ANY}
    calls = [call(2, 5, 9), call(1, 70, 131), call(3, 1, 40)]
    return Case(Function(attention_forms), calls, (sizes, sizes, sizes, {0: ANY, 1: ANY}))


def recurrent_layers():
    model = Each(
        nn.LSTM(5, 19, 2, bidirectional=True),
        nn.LSTM(5, 12, proj_size=7, batch_first=True),
        nn.GRU(5, 33, 2, batch_first=True, bidirectional=True),
        nn.RNN(5, 8, nonlinearity="relu", bias=False),
        nn.RNN(5, 8),
    )
    return Case(model, [(randn(6, 3, 5),)])


def recurrent_cells():
    return Case(Each(nn.LSTMCell(5, 19), nn.GRUCell(5, 7), nn.RNNCell(5, 3)), [(randn(4, 5),)])


def empty_batch_norms(x, mean, variance):
    return [F.batch_norm(y, mean, variance, training=True) for y in (x, x.flatten())]


def grouped_products():
    def products(rows, batches, experts, ends):
        return torch._grouped_mm(rows, experts, ends), torch._grouped_mm(batches, experts)

    operands = [x.bfloat16() for x in (randn(8, 16), randn(3, 8, 16), randn(3, 16, 8))]
    ends = torch.tensor([3, 3, 8], dtype=torch.int32)
    return Case(Function(products), [(*operands, ends)])


def long_sums(x):
    return x.sum(), x.view(-1, 32).sum(0), x.double().sum().float(), x[::3].mean()


CASES = {
    "convolutions_2d": convolutions_2d,
    "convolutions_in_float64": convolutions_in(torch.float64, 1e-4),
    "convolutions_in_bfloat16": convolutions_in(torch.bfloat16, 1e-2),
    "dynamic_products": dynamic_products,
    "grouped_products": grouped_products,
    "dynamic_attention": dynamic_attention,
    "recurrent_layers": recurrent_layers,
    "recurrent_layers_in_float64": lambda: Case(
        Each(nn.LSTM(3, 4, bidirectional=True), nn.GRU(3, 4)).double(), [(randn(5, 2, 3).double(),)]
    ),
    "recurrent_cells": recurrent_cells,
    "empty_batch_norms": case(empty_batch_norms, randn(0, 3), randn(3), torch.rand(3)),
    "long_sums": lambda: Case(
        Function(long_sums), [(torch.full((1 << 22,), 0.1),)], tolerance=1e-4
    ),
}
