"""Branches, loops and sizes that depend on data."""

import torch
from torch import nn, randn, tensor
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim

from conformance import Case, Function, case


def swap_in_loop(a, b, limit):
    def body(count, x, y):
        return count + 1, y.clone(), x + y.flip(0)

    return torch.while_loop(lambda count, x, y: count < limit, body, (tensor(0), a, b))


def branch_in_loop(x):
    def body(count, v):
        return count + 1, torch.cond(v.sum() > 4, lambda u: u / 2, lambda u: u.flip(0) + 1, (v,))

    return torch.while_loop(lambda count, v: count < 5, body, (tensor(0), x))[1]


def branches_of_different_sizes(x):
    picked = torch.cond(x.sum() > 0, lambda v: v[:2] * 2, lambda v: torch.cat([v, v]), (x,))
    return picked + 1, picked.sum(0)


class ScannedCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(3, 20)

    def forward(self, sequence, state):
        def step(hidden, row):
            hidden = self.cell(row, hidden)
            return hidden, hidden.clone()

        with torch.no_grad():
            return scan(step, state, sequence)


def scanned_cell():
    calls = [(randn(n, 2, 3), randn(2, 20)) for n in (4, 1, 9)]
    return Case(ScannedCell().requires_grad_(False), calls, ({0: Dim.DYNAMIC}, None))


def size_from_data(x, count):
    n = count.item()
    torch._check(n >= 0)
    torch._check(n <= x.shape[0])
    return x[:n] @ x.t(), torch.arange(n) * 2


def unbounded_size(count, scale):
    n = count.item()
    torch._check(n >= 0)
    return torch.ones(n, 3).cumsum(0) * scale.item()


def positives_by_column(x):
    kept = [column[column > 0] * 2 for column in x.unbind(1)]
    return torch.cat(kept), torch.cat([torch.full_like(part, k) for k, part in enumerate(kept)])


def check_as_effect():
    """Decomposition wraps the check for a singular matrix in `with_effects`."""
    matrix = randn(3, 3) + 4 * torch.eye(3)
    program = torch.export.export(Function(lambda x: torch.linalg.inv(x)), (matrix,))
    assert "with_effects" in str(program.run_decompositions().graph)
    return Case(Function(lambda x: torch.linalg.inv(x)), [(matrix,)], refused=(torch.zeros(3, 3),))


def calls_of(function, *calls, **settings):
    return lambda: Case(Function(function), list(calls), **settings)


CASES = {
    "swap_in_loop": calls_of(swap_in_loop, *[(randn(20), randn(20), tensor(n)) for n in (3, 0, 6)]),
    "branch_in_loop": case(branch_in_loop, randn(3, 3)),
    "branches_of_different_sizes": calls_of(
        branches_of_different_sizes, (torch.rand(4, 3),), (-torch.rand(4, 3),)
    ),
    "scanned_cell": scanned_cell,
    "check_as_effect": check_as_effect,
    "mapped_rows": case(
        lambda x, y: map_rows(lambda row: (row * y).softmax(0), x), randn(3, 5), randn(5)
    ),
    "running_product": case(
        lambda x: associative_scan(lambda a, b: a * b, x, 0, combine_mode="generic"), randn(7, 3)
    ),
    "size_from_data": calls_of(
        size_from_data,
        *[(randn(6, 4), tensor(n)) for n in (3, 0, 6)],
        refused=(randn(6, 4), tensor(7)),
    ),
    "many_sizes_joined": calls_of(positives_by_column, (randn(5, 20),), (-torch.rand(5, 20),)),
    "unbounded_size": calls_of(unbounded_size, *[(tensor(n), tensor(0.5)) for n in (3, 5000, 0)]),
}
