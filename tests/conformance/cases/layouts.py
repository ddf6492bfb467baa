"""Loops whose operands lie in different orders, or whose innermost dimension is short."""

import torch
import torch.nn.functional as F
from torch import nn

from conformance import Case, Function, case


def transpositions(x, y):
    return x.mT.contiguous(), (y.mT + x[0, :150, :131]).exp(), x.permute(2, 0, 1).double() * y[0, 0]


def transposed_rows_of_any_count():
    rows = {0: torch.export.Dim("rows", min=128)}
    calls = [(torch.randn(count, 130),) for count in (200, 128, 257)]
    return Case(Function(lambda x: x.T.flatten()), calls, [rows])


def planar_sum_after_a_layer():
    layer = nn.Conv2d(5, 24, 1)
    model = Function(lambda x, planes: F.gelu(planes + layer(x)))
    model.layer = layer
    return Case(model, [(torch.randn(2, 5, 32, 32), torch.randn(2, 24, 32, 32))])


def group_norm_between_convolutions():
    model = nn.Sequential(
        nn.Conv2d(3, 24, 3), nn.GroupNorm(8, 24), nn.SiLU(), nn.Conv2d(24, 6, 1), nn.GroupNorm(1, 6)
    )
    nn.init.normal_(model[1].weight)
    calls = [(torch.randn(batch, 3, 40, 37) + 9,) for batch in (2, 1, 3)]
    return Case(model, calls, [{0: torch.export.Dim("batch")}])


def distances(points):
    gaps = points[:, None] - points
    return gaps.norm(dim=-1), gaps.abs().amax(-1).exp(), gaps.double().square().sum(-1).sqrt()


CASES = {
    "transpositions_in_tiles": case(
        transpositions, torch.randn(2, 150, 256), torch.randn(131, 150)
    ),
    "transposed_rows_of_any_count": transposed_rows_of_any_count,
    "planar_sum_after_a_layer": planar_sum_after_a_layer,
    "group_norm_between_convolutions": group_norm_between_convolutions,
    "distances_in_three_dimensions": case(distances, torch.randn(37, 3)),
}
