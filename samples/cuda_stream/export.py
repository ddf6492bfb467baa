"""Writes classifier.pt2, a small image classifier with random weights, for batches of up to 64.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(4))
        self.head = nn.Linear(16 * 8 * 8, 10)

    def forward(self, images: Tensor) -> Tensor:
        """From bytes, as [batch, 32, 32, 3], to the probability of each of ten classes."""
        pixels = images.permute(0, 3, 1, 2) / 255
        return self.head(self.features(pixels).flatten(1)).softmax(1)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    images = torch.zeros(4, 32, 32, 3, dtype=torch.uint8)
    batch = torch.export.Dim("batch", min=1, max=64)
    program = torch.export.export(Classifier().eval(), (images,), dynamic_shapes=({0: batch},))
    torch.export.save(program, folder / "classifier.pt2")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
