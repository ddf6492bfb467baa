"""Batches of padded sequences, of which only some tokens reach the outputs."""

import math

import torch
import torch.nn.functional as F
from torch import nn, randint, randn
from torch.export import Dim

from conformance import Case

WIDTH = 32


class Layer(nn.Module):
    def __init__(self, hidden, is_causal):
        super().__init__()
        self.hidden, self.is_causal = hidden, is_causal
        self.project, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm = nn.RMSNorm(WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 48), nn.GELU(), nn.Linear(48, WIDTH)
        )

    def forward(self, x, mask):
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        positions = torch.arange(x.shape[1])
        angle = positions[:, None] / 7.0
        q, k = (
            y * angle.cos() + torch.cat([-y[..., 4:], y[..., :4]], -1) * angle.sin() for y in (q, k)
        )
        keep = mask[:, None, None] != 0
        if self.is_causal:
            keep = keep & (positions <= positions[:, None])
        if self.hidden is None:
            mixed = F.scaled_dot_product_attention(q, k, v, keep)
        else:
            mixed = (q @ k.mT / 3).masked_fill(~keep, self.hidden).softmax(-1) @ v
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Encoder(nn.Module):
    """`hidden` is what masked scores become, or None for PyTorch's own attention."""

    def __init__(self, pool, hidden=None, is_causal=False):
        super().__init__()
        self.pool, self.head = pool, nn.Linear(WIDTH, 3)
        self.layers = nn.ModuleList(Layer(hidden, is_causal) for _ in range(2))

    def forward(self, x, mask):
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(self.pool(x, mask))


class StockEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 48, batch_first=True)
        self.embed, self.encoder = (
            nn.Embedding(9, WIDTH),
            nn.TransformerEncoder(layer, 2, enable_nested_tensor=False),
        )

    def forward(self, ids, mask):
        return mean(self.encoder(self.embed(ids), src_key_padding_mask=mask == 0), mask)


def mean(x, mask):
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def first(x, mask):
    return x[:, 0]


def last(x, mask):
    return x[torch.arange(x.shape[0]), (mask * torch.arange(mask.shape[1])).argmax(1)]


def greatest(x, mask):
    return x.masked_fill(mask[..., None] == 0, -9.0).amax(1)


def unit_tokens(x, mask):
    return x / x.norm(dim=-1, keepdim=True) * mask[..., None]


def every_token(x, mask):
    return x


def calls_of(length=21):
    """Padding on the right, on the left and in holes; none; and a sequence with no token."""
    lengths = torch.tensor([[length], [1], [9], [17]])
    right = (torch.arange(length) < lengths).long()
    holes = right * (torch.arange(length) % 3 != 1)
    masks = right, right.flip(1), holes, torch.ones_like(right), right * (lengths != 9)
    return [(randn(4, length, WIDTH), mask) for mask in masks]


def padded(pool, **settings):
    return lambda: Case(Encoder(pool, **settings), calls_of(), options=("--threads", "2"))


def any_batch_and_length():
    calls = calls_of() + calls_of(40)[:2] + [(randn(1, 3, WIDTH), torch.tensor([[1, 1, 0]]))]
    sizes = {0: Dim("batch"), 1: Dim("length")}
    return Case(Encoder(mean), calls, [sizes, sizes])


def one_sequence():
    return Case(Encoder(first), [(x[2:3], mask[2:3]) for x, mask in calls_of()])


def wild_padding():
    calls = calls_of()[:2]
    calls[0][0][1, 5, 3] = math.nan
    calls[1][0][2, 0] *= 1e6
    return Case(Encoder(mean, hidden=-1e9), calls)


def stock_encoder():
    calls = [(randint(9, mask.shape), mask) for _, mask in calls_of()[:4]]
    unknown_padding = calls[0][0].masked_fill(calls[0][1] == 0, 9), calls[0][1]
    return Case(StockEncoder(), calls, refused=unknown_padding)


CASES = {
    "mean": padded(mean),
    "first_token": padded(first, hidden=torch.finfo().min),
    "last_token_of_a_decoder": padded(last, is_causal=True),
    "blind_queries_give_nan": padded(mean, hidden=-math.inf, is_causal=True),
    "greatest": padded(greatest, hidden=-1e9),
    "unit_tokens": padded(unit_tokens),
    "every_token": padded(every_token),
    "mask_that_leaks": padded(mean, hidden=-3.0),
    "any_batch_and_length": any_batch_and_length,
    "one_sequence": one_sequence,
    "wild_padding": wild_padding,
    "stock_encoder": stock_encoder,
}
