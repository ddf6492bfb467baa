"""Sorting and selection, at the lengths where their methods change."""

import torch
from torch.utils._pytree import tree_leaves

from conformance import Case, Function

LENGTHS = 40, 2, 24, 25, 300, 5000, 70_000
ANY_LENGTH = [{1: torch.export.Dim("length")}]


def keys(length):
    """Rows that are spread out, tied, clustered, equal, and full of special values."""
    spread = torch.randn(length, dtype=torch.float64)
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan, 1e-42])
    clustered = 1 + spread * 1e-12
    clustered[0] = -1e30
    picks = special.double()[torch.randint(len(special), (length,))]
    return torch.stack([spread, spread.round(), clustered, spread * 0 + 3, picks])


def in_every_type(function):
    def run(x):
        whole = (x[:3].clamp(-9, 9) * 1e18).long()
        typed = x, x.float(), x.half(), whole, (whole >> 56).to(torch.int8)
        return tree_leaves([function(each) for each in typed])

    return lambda: Case(Function(run), [(keys(length),) for length in LENGTHS], ANY_LENGTH)


def sorts(x):
    return x.sort(stable=True), x.argsort(descending=True, stable=True)


def ranks(x):
    return x.median(1), x.nanmedian(1), x[:3].median(), x.kthvalue(2).values, x[:3].unique()


def best_of_many():
    def run(x):
        tied = *x[1:2].topk(9), *x[1:2].topk(20, largest=False)
        spread = *x[0].topk(100), *x[0].float().topk(16, largest=False), *x[:4].topk(40)
        return (
            spread,
            x.topk(7).values,
            x.float().topk(30, largest=False).values,
            *x[0].topk(1),
            tied,
        )

    return Case(Function(run), [(keys(2003),)])


CASES = {
    "sorts_of_every_length": in_every_type(sorts),
    "ranks_of_every_length": in_every_type(ranks),
    "best_of_many": best_of_many,
}
