"""Writes overdrive.pt2, a guitar effect that takes one channel in blocks of any size up to 1024.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

MAX_BLOCK = 1024
TAPS = 63
ECHO_SAMPLES = 12_000  # A quarter of a second at 48 kHz.


class Filter(nn.Module):
    """A causal convolution, which remembers the end of the last block."""

    def __init__(self, cutoffs: list[float]) -> None:
        super().__init__()
        time = torch.arange(TAPS) - TAPS // 2
        taps = torch.sinc(2 * torch.tensor(cutoffs)[:, None] * time) * torch.hann_window(
            TAPS, False
        )
        self.taps = nn.Parameter((taps / taps.sum(1, keepdim=True))[:, None])
        self.history = nn.Buffer(torch.zeros(TAPS - 1), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        window = torch.cat([self.history, samples])
        self.history.copy_(window[-(TAPS - 1) :])
        return nn.functional.conv1d(window[None], self.taps)


class Echo(nn.Module):
    """A ring buffer with feedback. It is longer than a block, so a block never hears itself."""

    def __init__(self) -> None:
        super().__init__()
        self.feedback = nn.Parameter(torch.tensor(0.35))
        self.ring = nn.Buffer(torch.zeros(ECHO_SAMPLES), persistent=False)
        self.position = nn.Buffer(torch.zeros((), dtype=torch.int64), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        places = (self.position + torch.arange(samples.shape[0])) % ECHO_SAMPLES
        mixed = samples + self.feedback * self.ring[places]
        self.ring[places] = mixed
        self.position.copy_((self.position + samples.shape[0]) % ECHO_SAMPLES)
        return mixed


class Overdrive(nn.Module):
    """Saturates three bands separately, smooths their sum and adds an echo."""

    def __init__(self) -> None:
        super().__init__()
        self.bands = Filter([0.01, 0.04, 0.15])
        self.drive = nn.Parameter(torch.tensor([[3.0], [8.0], [14.0]]))
        self.level = nn.Parameter(torch.tensor([[0.2], [0.25], [0.15]]))
        self.tone = Filter([0.1])
        self.echo = Echo()

    def forward(self, samples: Tensor) -> Tensor:
        distorted = (self.level * torch.tanh(self.drive * self.bands(samples))).sum(0)
        return self.echo(self.tone(distorted)[0])


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    block = torch.export.Dim("block", min=1, max=MAX_BLOCK)
    with torch.no_grad():
        program = torch.export.export(
            Overdrive().eval(), (torch.zeros(256),), dynamic_shapes=({0: block},)
        )
    torch.export.save(program, folder / "overdrive.pt2")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
