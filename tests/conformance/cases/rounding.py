"""Operators round where eager rounds, and no value spoils results that do not depend on it."""

import torch
import torch.nn.functional as F
from torch import nn

from conformance import Case, Function, case


def uniform(*shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def separate_products(a, b, wide, matrix):
    in_epilogue = (torch.eye(16) @ matrix) * matrix - matrix * matrix.clone().abs()
    ties = (a * 255).round() / 255
    return (
        (a * a - b * b).sqrt(),
        (wide * wide - b.double() * wide).sqrt(),
        a[7] * a[7] - b[7] * b[7] == 0,
        in_epilogue == 0,
        (ties * 127.5 + 3).round().int(),
    )


def sixteen_bits(dtype):
    """Every value is widened, and every tie is rounded, in whole and partial vectors."""
    values = torch.arange(-(2**15), 2**15).short().view(dtype)[3:]
    ties = (values[1:].double() + values[:-1].double()).div(2).float()
    around = torch.cat([ties, ties.nextafter(2 * ties), ties.nextafter(0 * ties), 4 * ties])

    def convert(values, around):
        # Compared as bits, since a tolerance would hide the small ones.
        results = values.float() * 1, (around * 1).to(dtype).float() * 1
        narrow = (around * 1).to(dtype)
        return [x.nan_to_num(0).view(torch.int32) for x in results], narrow.float().isnan(), narrow

    return Case(Function(convert), [(values, around)], tolerance=0)


def spreads(x):
    parts = x.std(), x.std(1), x.std(0, correction=0), torch.std_mean(x, 1)[0], x[:, :9].std(1)
    bounded = torch.where(x.max() > 1e18, x / 100, x)  # Beyond that, eager's own norms overflow.
    normalized = F.instance_norm(bounded[None]), F.batch_norm(bounded, None, None, training=True)
    return (
        [part.double().log().float() for part in parts],
        x.var(1).double().clamp(1e-36, 1e38).log().float(),
        normalized,
    )


def extreme_spreads():
    return Case(
        Function(spreads),
        [((uniform(6, 1000) - 0.5) * s,) for s in (1, 1e18, 1e20, 1e-23, 1e-30)],
        changed_by_decomposing="std becomes the root of a variance that is rounded to float32",
    )


def outliers_in_a_convolution():
    """The second input hides the outputs that depend on the outlier."""
    layer = nn.Conv2d(32, 32, 3, padding=1)
    model = Function(lambda x, hidden: layer(x).masked_fill(hidden, 0))
    model.layer = layer
    calls = []
    for number, value in enumerate([1, 1e4, 1e6, -1e8, 3e38, torch.inf, torch.nan]):
        x, hidden = uniform(1, 32, 30, 30), torch.zeros(30, 30, dtype=torch.bool)
        row, column = 4 * number + 1, 29 - 3 * number
        x[0, number, row, column] = value
        hidden[row - 1 : row + 2, column - 1 : column + 2] = True
        calls += [(x, hidden), (x, ~hidden)][: 1 if value == 3e38 else 2]
    return Case(model, calls)


def infinite_scale_without_folding():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Sigmoid()).requires_grad_(False)
    model[1].weight[0], model[1].running_mean[0] = 1e30, 0.1
    return Case(model, [(torch.randn(1, 3, 4, 4),)], options=["--no-folding"])


CASES = {
    "every_float16": lambda: sixteen_bits(torch.float16),
    "every_bfloat16": lambda: sixteen_bits(torch.bfloat16),
    "separate_products": case(
        separate_products, uniform(1000), uniform(1000), uniform(1000).double(), uniform(16, 48)
    ),
    "extreme_spreads": extreme_spreads,
    "outliers_in_a_convolution": outliers_in_a_convolution,
    "infinite_scale_without_folding": infinite_scale_without_folding,
    "alpha_of_zero": case(
        lambda x, bad: (torch.addmm(x, bad, x, alpha=0), torch.addmv(x[0], bad, x[1], alpha=0)),
        uniform(20, 20),
        torch.full((20, 20), torch.inf),
    ),
}
