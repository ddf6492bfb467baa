"""Numbers that are very large, very many or very narrow, and sizes that shrink to 1 or 0."""

import sys

import torch
import torch.nn.functional as F
from torch import randn, tensor
from torch.export import Dim

from conformance import Case, Function, case

FIRST = {0: Dim.DYNAMIC}
BYTES = tensor([[200, 100, 255, 0], [1, 2, 3, 128]], dtype=torch.uint8)


def long_sums(rows, weights):
    image = rows[:, None, None] + rows[None, :, None] + torch.full((4,), 200.0)
    return (image * weights).mean(), rows.add(0.1).expand(10_000, -1).sum()


def greatest_as_no_limit(q, limit):
    positions, limit = torch.arange(q.shape[2]), limit.item()
    masks = (
        positions <= limit,
        ~(positions > limit),
        positions - 5 < limit,
        (positions[None] - positions[:, None]) < sys.maxsize,
    )
    return [
        (torch.where(mask, q[0, 0, :, 0], 0.0), F.scaled_dot_product_attention(q, q, q, mask[None]))
        for mask in masks
    ]


def hashes_of_positions(x):
    digits = mixed = positions = torch.arange(x.shape[0])
    cube = positions * positions * positions * 1_000_003
    for _ in range(20):
        digits = digits // 10
        mixed = (mixed * 31 + mixed // 7 + mixed % 5) % 1009
    return cube % 97, cube < 0, cube // 7, cube.clamp(min=0), digits, mixed


def narrow_sums(u, ones, index):
    zeros = ones.new_zeros(1, 16)
    return (
        *(torch.einsum("ij->i", u), torch.einsum("ij->j", u > 0), torch.einsum("ij,k->k", u, u[0])),
        zeros.index_add(0, index, ones),
        zeros.scatter_reduce(0, index[:, None].expand(-1, 16), ones, "mean", include_self=False),
    )


def order_after_rounding(h):
    return (
        (h + 1000).sort(stable=True, descending=True)[1],
        torch.searchsorted((h.float() * 0.9).half(), h * 0.9),
        F.max_pool1d((torch.arange(h.shape[0]).half() * 0.1)[None], 2, return_indices=True),
    )


def large_values(logits, labels, constants):
    return (
        F.cross_entropy(logits * 0 - 1e9, labels),
        F.cross_entropy(logits + 1e5, labels),
        constants[:, None].repeat(1, 100).std(1) == 0,
        torch.ldexp(constants * 0, labels[:1] + 1200),
    )


def checks_of_nothing(x, column):
    return x.gather(1, column.expand_as(x)), x.long() // column


def unequal_groups(q):
    return F.scaled_dot_product_attention(q, q[:, :2], q[:, :1], enable_gqa=True)


def at_sizes(function, sizes, refused, **settings):
    """`function` takes a matrix of n rows, and must fail for `refused` of them."""
    calls = [(randn(n, 3),) for n in sizes]
    return lambda: Case(
        Function(function), calls, (FIRST,), refused=(randn(refused, 3),), **settings
    )


CASES = {
    "long_sums": case(long_sums, torch.zeros(1500), tensor([0.299, 0.587, 0.114, 0.3])),
    "greatest_as_no_limit": lambda: Case(
        Function(greatest_as_no_limit),
        [(randn(1, 1, 40, 8), tensor(limit)) for limit in (7, 39, sys.maxsize)],
    ),
    "hashes_of_positions": lambda: Case(
        Function(hashes_of_positions), [(torch.zeros(n),) for n in (4, 40_000)], (FIRST,)
    ),
    "narrow_sums": case(
        narrow_sums,
        BYTES,
        torch.ones(600, 16).bfloat16(),
        torch.zeros(600, dtype=torch.int64),
        changed_by_decomposing="index_add becomes index_put, which sums in bfloat16",
    ),
    "order_after_rounding": lambda: Case(
        Function(order_after_rounding), [((torch.arange(64) / 64 + 1).half(),)], (FIRST,)
    ),
    "large_values": case(large_values, randn(2, 5), tensor([0, 1]), tensor([0.1, 0.7, 1000.1])),
    "squeeze_of_a_size_that_becomes_one": at_sizes(lambda x: x.squeeze().sum(0), [4, 2], 1),
}
EXTENDED_CASES = {
    "checks_of_nothing": lambda: Case(
        Function(checks_of_nothing),
        [(randn(4, n), torch.full((4, 1), min(n, 1))) for n in (3, 0)],
        ({1: Dim.DYNAMIC}, None),
    ),
    "label_beyond_a_single_class": case(
        F.cross_entropy, randn(1, 1), tensor([0]), refused=(randn(1, 1), tensor([1]))
    ),
    "greatest_norm_of_nothing": at_sizes(
        lambda x: torch.linalg.vector_norm(x, torch.inf, 0), [4], 0
    ),
    "pool_of_nothing": at_sizes(
        lambda x: F.adaptive_avg_pool1d(x.T, 1),
        [4],
        0,
        changed_by_decomposing="the pool becomes a mean, which takes an empty input",
    ),
    "unequal_groups": case(unequal_groups, randn(1, 4, 3, 8)),
}
