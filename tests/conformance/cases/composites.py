"""Operators that compile through the calls of their own kernels in libtorch."""

import torch
import torch.nn.functional as F
from torch import randn, tensor

from conformance import case


def write_through_composite_views(x):
    y = x * 2
    y.swapdims(0, 1)[1].absolute_()
    torch.atleast_3d(y)[0].negative_()
    torch.fliplr(y).zero_()  # A copy.
    return y


CASES = {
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
    "write_through_composite_views": case(write_through_composite_views, randn(3, 4)),
}
