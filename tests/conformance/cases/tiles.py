"""Chains whose intermediates are large enough to be computed tile by tile."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn, randint, randn
from torch.export import Dim

from conformance import Case, case

THREADS = ("--threads", "3")


def mlp(*widths):
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def with_parts(function, **parts):
    class Model(nn.Module):
        def forward(self, *inputs):
            return function(self, *inputs)

    model = Model()
    for name, part in parts.items():
        setattr(model, name, part)
    return model


def many_rows():
    calls = [(randn(rows, 5),) for rows in (2, 1, 30_011, 4_000)]
    return Case(mlp(5, 40, 24, 3), calls, [{0: Dim("rows")}], options=THREADS)


def a_link_that_is_returned():
    def run(m, x):
        hidden = m.first(x)
        return m.second(F.layer_norm(hidden, (48,)).tanh()).softmax(-1), hidden

    return Case(with_parts(run, first=mlp(6, 64, 48), second=mlp(48, 64, 9)), [(randn(20_003, 6),)])


def inverted_residuals(sizes, dynamic=None):
    def block(outputs, kernel, stride, dilation=1):
        padding = dilation * (kernel // 2)
        depthwise = nn.Conv2d(96, 96, kernel, stride, padding, dilation, groups=96)
        return nn.Sequential(nn.Conv2d(8, 96, 1), nn.ReLU6(), depthwise, nn.Conv2d(96, outputs, 1))

    def run(m, x):
        x = m.stem(x)
        x = x + m.same(x) * m.dilated(x)
        return m.down(x)

    stem = nn.Conv2d(3, 8, 3, padding=1)
    model = with_parts(
        run, stem=stem, same=block(8, 3, 1), dilated=block(8, 3, 1, 2), down=block(12, 5, 2)
    )
    return Case(model, [(randn(size),) for size in sizes], dynamic, options=THREADS)


def pooling_after_a_stem():
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(32, 4, 1)
    )
    return Case(model, [(randn(1, 3, 401, 333),)])


def signal_through_strided_filters():
    model = nn.Sequential(
        nn.Conv1d(1, 24, 10, 5),
        nn.GELU(),
        nn.Conv1d(24, 24, 4, 2, 1),
        nn.Conv1d(24, 2, 3, padding="same"),
    )
    calls = [(randn(1, 1, length),) for length in (300, 200_003, 40)]
    return Case(model, calls, [{2: Dim.DYNAMIC}], options=THREADS)


def messages_along_edges():
    def run(m, x, source, target):
        return torch.zeros_like(x).index_add(
            0, target, m.message(torch.cat([x[source], x[target]], 1))
        )

    def call(edges, nodes=50):
        return randn(50, 32), randint(nodes, (edges,)), randint(50, (edges,))

    edges = {0: Dim("edges")}
    calls = [call(30_000), call(3), call(12_345)]
    model = with_parts(run, message=mlp(64, 32, 32))
    return Case(model, calls, [(None, edges, edges)], refused=call(30_000, 51), options=THREADS)


def last_write_of_each_place_wins():
    def run(m, x, places):
        return torch.zeros(7, 32).index_copy(0, places, m.layers(x))

    calls = [(randn(40_000, 4), torch.arange(40_000) % 7)]
    return Case(with_parts(run, layers=mlp(4, 48, 32)), calls, options=THREADS)


def selected_rows():
    def run(m, x):
        chosen = x[x[:, 0] > 0]
        torch._check(chosen.shape[0] >= 0)
        return m.layers(chosen)

    return Case(
        with_parts(run, layers=mlp(4, 64, 64, 2)), [(randn(30_000, 4),), (-torch.ones(30_000, 4),)]
    )


def labels(scores):
    return F.interpolate(scores, size=(203, 190), mode="bilinear").argmax(1)


def nearest_neighbours(points):
    return tuple((points[:, None] - points).square().sum(-1).topk(5, largest=False))


def attention_in_float64(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


CASES = {
    "many_rows": many_rows,
    "a_link_that_is_returned": a_link_that_is_returned,
    "inverted_residuals": lambda: inverted_residuals([(1, 3, 113, 97)]),
    "inverted_residuals_of_any_size": lambda: inverted_residuals(
        [(2, 3, 96, 90), (1, 3, 7, 9), (3, 3, 131, 64)], [(dict.fromkeys((0, 2, 3), Dim.DYNAMIC),)]
    ),
    "pooling_after_a_stem": pooling_after_a_stem,
    "signal_through_strided_filters": signal_through_strided_filters,
    "messages_along_edges": messages_along_edges,
    "last_write_of_each_place_wins": last_write_of_each_place_wins,
    "selected_rows": selected_rows,
    "labels": case(labels, randn(1, 21, 20, 24).contiguous(memory_format=torch.channels_last)),
    "nearest_neighbours": case(nearest_neighbours, randn(900, 3)),
    "attention_in_float64": case(attention_in_float64, *randn(3, 1, 3, 500, 16).double()),
}
