"""Exports the energy and forces of a neural interatomic potential, for any number of atoms."""

import argparse
import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

CUTOFF = 2.5  # main.c has the same.
BASIS, WIDTH = 8, 32


class Potential(nn.Module):
    """Lennard-Jones pairs, and a network of each atom's surroundings. Both end at the cutoff."""

    def __init__(self) -> None:
        super().__init__()
        self.radial = nn.Sequential(nn.Linear(BASIS, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.atomic = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1))

    def energy(self, positions: Tensor, edges: Tensor) -> Tensor:
        atoms, neighbors = edges[:, 0], edges[:, 1]
        distances = (positions[atoms] - positions[neighbors]).norm(dim=1, keepdim=True)
        fade = ((distances * (math.pi / CUTOFF)).cos() + 1) / 2
        centers = torch.linspace(0.8, CUTOFF, BASIS, dtype=torch.float64)
        messages = self.radial((-8 * (distances - centers) ** 2).exp()) * fade
        surroundings = positions.new_zeros(positions.shape[0], WIDTH).index_add(0, atoms, messages)
        closeness = (1 / distances**2) ** 3
        pairs = 2 * closeness * (closeness - 1) * fade
        total: Tensor = pairs.sum() + self.atomic(surroundings).sum()
        return total

    def forward(self, positions: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            positions = positions.detach().requires_grad_()
            energy = self.energy(positions, edges)
            (gradient,) = torch.autograd.grad(energy, positions)
        return energy.detach(), -gradient


def make_potential() -> Potential:
    """Its weights are random, where a real one's are fitted to quantum chemistry."""
    torch.manual_seed(0)
    return Potential().double().eval().requires_grad_(False)


def export(potential: Potential) -> torch.export.ExportedProgram:
    example = torch.rand(5, 3, dtype=torch.float64), torch.ones(5, 5).triu(1).nonzero()
    # Export cannot follow autograd, so make_fx first records both passes as plain operators.
    recorded = make_fx(potential, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*example)
    rows = {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(recorded, example, dynamic_shapes=(rows, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the build folder")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(export(make_potential()), folder / "potential.pt2")
