"""Trains a small network to tell three spirals apart, and exports it for main.c."""

import argparse
import math
from pathlib import Path

import torch


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(2, 64), torch.nn.GELU(), torch.nn.Linear(64, 3)
        )

    def forward(self, points: torch.Tensor) -> dict[str, torch.Tensor]:
        confidence, arm = self.layers(points).softmax(-1).max(-1)
        return {"arm": arm, "confidence": confidence}


def spirals(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    arms = torch.arange(count) % 3
    radii = 0.1 + 0.9 * torch.rand(count)
    angles = 4 * radii + arms * (2 * math.pi / 3)
    return torch.view_as_real(torch.polar(radii, angles)), arms


def train() -> Classifier:
    torch.manual_seed(0)
    model = Classifier()
    points, arms = spirals(300)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(200):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.layers(points), arms).backward()
        optimizer.step()
    return model.eval()


def export(model: Classifier, folder: Path) -> None:
    count = torch.export.Dim("count", max=256)
    program = torch.export.export(model, (torch.zeros(8, 2),), dynamic_shapes=({0: count},))
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "spirals.pt2")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the build folder")
    export(train(), parser.parse_args().folder)
