"""Branches that are too small to split, and so run side by side."""

import torch
from torch import nn

from conformance import Case


class Inception(nn.Module):
    """Its branches end by writing their own channels of one tensor."""

    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(32, 16, 1), nn.ReLU(), nn.Conv2d(16, 24, size, padding="same"), nn.ReLU()
            )
            for size in (1, 3, (1, 5), (5, 1))
        )

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(96, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 96))
            for _ in range(3)
        )
        self.register_buffer("total", torch.zeros(32, 96))

    def forward(self, x):
        first, second, third = (tower(x + shift) for shift, tower in enumerate(self.towers))
        self.total += first
        self.total[:4] = second.view(8, 4, 96).sum(0)  # After the write above, not beside it.
        return self.total * third


def on_threads(model, *shape):
    calls = [(torch.randn(shape),) for _ in range(3)]
    return Case(model, calls, options=["--threads", "3"])


CASES = {
    "inception_side_by_side": lambda: on_threads(Inception(), 1, 32, 12, 12),
    "towers_side_by_side": lambda: on_threads(Towers(), 32, 96),
}
