"""Attention that is written out by hand, and programs that only look like it."""

import math

import torch
from torch import nn, randn
from torch.export import Dim

from conformance import Case, Function

LOWEST = torch.finfo(torch.float32).min


def heads(x, count=2):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def scores_of(q, k):
    return heads(q) @ heads(k).transpose(-2, -1) / math.sqrt(q.shape[-1] // 2)


def mix(scores, v):
    return (scores.softmax(-1) @ heads(v)).transpose(1, 2).flatten(2)


def distances(q):
    positions = torch.arange(q.shape[1])
    return positions[:, None] - positions


def padding(keep):
    return keep[:, None, None]


def filled(value):
    return lambda q, k, v, keep: mix(scores_of(q, k).masked_fill(~padding(keep), value), v)


def causal(q, k, v, keep):
    lower = torch.ones(q.shape[1], q.shape[1]).tril()
    return mix(scores_of(q, k).masked_fill(lower == 0, -math.inf), v)


def window(q, k, v, keep):
    seen = (distances(q) >= 0) & (distances(q) < 5) & padding(keep)
    return mix(torch.where(seen, scores_of(q, k), LOWEST), v)


def shared_keys(q, k, v, keep):
    """As Hugging Face's eager attention has it, with one key head for two query heads."""
    k, v = (heads(x)[:, :1, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (k, v))
    mask = torch.where((distances(q) >= 0) & padding(keep), 0.0, LOWEST)
    scores = torch.matmul(heads(q), k.transpose(2, 3)) * 0.3 + mask
    weights = nn.functional.softmax(scores, -1, dtype=torch.float32).to(q.dtype)
    return torch.matmul(nn.functional.dropout(weights, 0.1, training=False), v)


def capped_with_biases(q, k, v, keep):
    slopes = torch.tensor([0.5, 0.25])[:, None, None]
    scores = (scores_of(q * 2, k) / 3).tanh() * 3 + slopes * padding(keep)
    return mix(scores + torch.where(padding(keep), 0.0, -math.inf), v)


def einsums(q, k, v, keep):
    q, k, v = (x.unflatten(-1, (2, -1)) for x in (q, k, v))
    weights = (0.4 * torch.einsum("bqhd,bkhd->bhqk", q, k)).softmax(3)
    return torch.einsum("...khd,...hqk->...qhd", v, weights)


def batched(q, k, v, keep):
    bias = torch.where(keep[:, None], 0.0, -math.inf)
    return torch.bmm(torch.baddbmm(bias, q, k.mT, beta=2, alpha=0.25).softmax(-1), v)


def built_in(q, k, v, keep):
    """Decomposition writes this one out, with a softmax that gives zeros for a hidden row."""
    seen = (distances(q) >= 0) & padding(keep)
    return nn.functional.scaled_dot_product_attention(heads(q), heads(k), heads(v), seen)


FUSED = {
    "unmasked": lambda q, k, v, keep: mix(scores_of(q, k), v),
    "minus_infinity": filled(-math.inf),
    "lowest": filled(LOWEST),
    "minus_ten_thousand": filled(-1e4),
    "causal": causal,
    "window": window,
    "shared_keys": shared_keys,
    "capped_with_biases": capped_with_biases,
    "einsums": einsums,
    "batched": batched,
    "built_in": built_in,
}


def also_returned(q, k, v, keep):
    weights = scores_of(q, k).softmax(-1)
    return weights @ heads(v), weights


def scores_returned(q, k, v, keep):
    scores = scores_of(q, k)
    return mix(scores, v), scores


NEAR_MISSES = {
    "also_returned": also_returned,
    "scores_returned": scores_returned,
    "over_queries": lambda q, k, v, keep: scores_of(q, k).softmax(-2) @ heads(v),
    "transposed_weights": lambda q, k, v, keep: scores_of(q, k).softmax(-1).mT @ heads(v),
    "transposed_scores": lambda q, k, v, keep: mix(scores_of(q, k).mT, v),
    "weights_on_the_right": lambda q, k, v, keep: heads(v).mT @ scores_of(q, k).softmax(-1),
    "broadcast_scores": lambda q, k, v, keep: mix(scores_of(q, k)[:, :1] + heads(v)[..., :1].mT, v),
    "broadcast_weights": lambda q, k, v, keep: (q @ k.mT)[:, None].softmax(-1) @ heads(v),
    "reciprocal": lambda q, k, v, keep: mix(-1 / (scores_of(q, k).abs() + 1e-35), v),
}


def operands(batch, length):
    """The first sequence is padded on the left, and the second is nothing but padding."""
    keep = torch.arange(length).expand(batch, -1) >= length // 2
    keep[1] = False
    return (*randn(3, batch, length, 16).unbind(), keep)


def together(forms, dynamic):
    def make():
        model = Function(lambda *inputs: [form(*inputs) for form in forms.values()])
        if not dynamic:
            return Case(model, [operands(3, 21)])
        sizes = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
        return Case(model, [operands(3, 21), operands(2, 230), operands(4, 2)], ((sizes,) * 4,))

    return make


def multihead():
    """Without a reader, the probabilities that it returns by default are dead code."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.attend = nn.MultiheadAttention(16, 2)

        def forward(self, x, hidden, bias):
            return self.attend(x, x, x, key_padding_mask=hidden, attn_mask=bias)[0]

    hidden = torch.zeros(3, 9).index_fill(1, torch.tensor([0, 8]), -math.inf)
    return Case(Model(), [(randn(9, 3, 16), hidden, randn(9, 9))])


def half_precision():
    q, k, v, keep = operands(3, 21)
    return Case(
        Function(lambda *inputs: (filled(-math.inf)(*inputs), shared_keys(*inputs))),
        [(q.bfloat16(), k.bfloat16(), v.bfloat16(), keep)],
        tolerance=2e-2,
    )


def wide_heads():
    """Too wide for the kernel, so the fused operator is taken apart again."""
    q, k, v = randn(3, 3, 5, 2 * 1030).unbind()
    return Case(Function(window), [(q, k, v, operands(3, 5)[3])])


CASES = {
    "written_out": together(FUSED, dynamic=True),
    "near_misses": together(NEAR_MISSES, dynamic=False),
}
EXTENDED_CASES = {
    "written_out_at_fixed_sizes": together(FUSED, dynamic=False),
    "multihead": multihead,
    "half_precision": half_precision,
    "wide_heads": wide_heads,
}
