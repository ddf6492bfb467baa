"""Writes onsets.pt2, a model with two custom operators, and prints what it finds in a test signal.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn


@torch.library.custom_op("audio::envelope", mutates_args=["level"])
def envelope(x: Tensor, level: Tensor, attack: float = 0.5, release: float = 0.01) -> Tensor:
    """Follows the loudness of each channel, starting from `level` and leaving it there."""
    result = torch.empty_like(x)
    for time, sample in enumerate(x.abs().T):
        level += torch.where(sample > level, attack, release) * (sample - level)
        result[:, time] = level
    return result


@envelope.register_fake
def envelope_shape(x: Tensor, level: Tensor, attack: float = 0.5, release: float = 0.01) -> Tensor:
    return torch.empty_like(x)


@torch.library.custom_op("audio::crossings", mutates_args=[])
def crossings(x: Tensor, threshold: float) -> Tensor:
    """The positions at which `x` rises above the threshold."""
    return torch.nonzero((x[1:] > threshold) & (x[:-1] <= threshold)).flatten() + 1


@crossings.register_fake
def crossings_shape(x: Tensor, threshold: float) -> Tensor:
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


class Onsets(nn.Module):
    """Finds where sounds begin in a block of stereo samples."""

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Buffer(torch.zeros(2))

    def forward(self, samples: Tensor) -> Tensor:
        loudness = envelope(samples, self.level, release=0.02).mean(0)
        return crossings(loudness, 0.2)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    time = torch.export.Dim("time", min=2)
    program = torch.export.export(Onsets(), (torch.zeros(2, 512),), dynamic_shapes=({1: time},))
    torch.export.save(program, folder / "onsets.pt2")

    # The signal of main.cpp.
    position = torch.arange(1024)
    signal = torch.where(position % 300 >= 200, torch.sin(0.5 * position), 0).expand(2, -1)
    model = Onsets()
    for start in (0, 512):
        for onset in model(signal[:, start : start + 512]):
            print(f"onset at sample {start + int(onset)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
