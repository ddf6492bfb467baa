"""Operators that compile through the calls of their own kernels in libtorch."""

import torch
import torch.nn.functional as F
from torch import linalg, randn, tensor
from torch.export import Dim

from conformance import Case, Function, case


def write_through_composite_views(x):
    y = x * 2
    y.swapdims(0, 1)[1].absolute_()
    torch.atleast_3d(y)[0].negative_()
    torch.fliplr(y).zero_()  # A copy.
    return y


def at_any_size(function):
    calls = [(randn(rows, columns),) for rows, columns in ((4, 6), (7, 3), (3, 3), (1, 5))]
    return lambda: Case(Function(function), calls, ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},))


def arranged(x):
    padded = torch.nn.utils.rnn.pad_sequence([x, x.repeat(2, 1)], padding_side="left")
    return (
        *(torch.diag(x[0]), torch.diagflat(x), torch.cartesian_prod(x[:, 0], x[0]), padded),
        *(torch.rot90(x, 3), torch.block_diag(x, x[0], x.T), x.swapdims(0, 1).msort()),
    )


def summed(x):
    return (
        *(linalg.vecdot(x, x.cos()), torch.inner(x, x), torch.trapezoid(x, x.cumsum(1))),
        *(linalg.matrix_norm(x), torch.cumulative_trapezoid(x)),
    )


def with_inner_operators(x):
    aten, rows = torch.ops.aten, torch.arange(-9, 9)
    mask = (rows % 3 == 0)[:, None]
    return (
        aten._unsafe_masked_index(x, mask, [rows], 0.5),
        aten._unsafe_masked_index_put_accumulate(x, mask, [rows], x[:1].expand(18, -1)),
        torch._chunk_cat([x, x[0]], 0, 8),
        torch.div((x * 40).bfloat16(), x.flip(0).bfloat16(), rounding_mode="trunc"),
    )


def padded_unevenly():
    """With filters of dynamic size, export records guards against overflow."""
    calls = [(randn(1, 2, *size), randn(3, 2, 4, 6)) for size in ((9, 12), (11, 10))]
    weights = {0: Dim.AUTO, 2: Dim.AUTO, 3: Dim.AUTO}
    function = Function(lambda x, weight: F.conv2d(x, weight, padding="same"))
    return Case(function, calls, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, weights))


def split_by_data():
    calls = [(randn(6, 2), tensor(places)) for places in ([1, 4], [0, 9], [-2, 5])]
    return Case(Function(lambda x, at: [y * 2 for y in torch.tensor_split(x, at.abs())]), calls)


CASES = {
    "inner_operators": at_any_size(with_inner_operators),
    "stacking": case(
        lambda a, b: (torch.dstack([a, b]), torch.column_stack([a, b]), torch.block_diag(a, b)),
        randn(2, 3),
        randn(2, 3),
    ),
    "products": case(
        lambda a, b: (torch.kron(a, b), torch.inner(a, b), torch.linalg.multi_dot([a, b.T, b])),
        randn(2, 3),
        randn(4, 3),
    ),
    "margin_losses": case(
        lambda a, b, sign: (
            F.cosine_embedding_loss(a, b, sign),
            F.margin_ranking_loss(a[:, 0], b[:, 0], sign, margin=0.5),
        ),
        randn(3, 4),
        randn(3, 4),
        tensor([1.0, -1, 1]),
    ),
    "calculus": case(lambda x: (torch.trapezoid(x, dx=0.5), torch.gradient(x)), randn(4, 5)),
    "arranged_at_any_size": at_any_size(arranged),
    "summed_at_any_size": at_any_size(summed),
    "sized_by_data": case(lambda x: (torch.diag(x[x > 0]), x[x > 0].msort()), randn(9)),
    "padded_unevenly": padded_unevenly,
    "split_by_data": split_by_data,
    "write_through_composite_views": case(write_through_composite_views, randn(3, 4)),
}
