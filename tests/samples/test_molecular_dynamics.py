"""samples/molecular_dynamics, built as its README says, conserves energy as PyTorch does."""

import runpy
import subprocess
from pathlib import Path

import torch

SOURCE = Path(__file__).parents[2] / "samples" / "molecular_dynamics"
SPACING, TIME_STEP = 1.15, 0.002


def simulate(potential, cutoff, side, steps):
    """The kinetic and the total energy at every fiftieth step."""
    positions = torch.cartesian_prod(*[torch.arange(side, dtype=torch.float64) * SPACING] * 3)
    velocities, energies = torch.zeros_like(positions), []
    for step in range(steps + 1):
        edges = (torch.cdist(positions, positions) < cutoff).fill_diagonal_(False).nonzero()
        energy, forces = potential(positions, edges)
        velocities += forces * TIME_STEP / 2 * (step > 0)
        kinetic = velocities.square().sum() / 2
        energies.append(torch.stack([kinetic, kinetic + energy]))
        velocities += forces * TIME_STEP / 2
        positions = positions + velocities * TIME_STEP
    return torch.stack(energies[::50])


def test_molecular_dynamics(tmp_path):
    script = runpy.run_path(str(SOURCE / "export.py"))
    potential = script["make_potential"]()
    torch.export.save(script["export"](potential), tmp_path / "potential.pt2")
    subprocess.run(["cmake", "-S", SOURCE, "-B", tmp_path, "-GNinja"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)

    def run(*arguments):
        command = [tmp_path / "molecular_dynamics", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    for side in (1, 2, 4):  # A lone atom has no edges.
        words = run(side, 300).stdout.split()
        got = torch.tensor([float(word) for word in words], dtype=torch.float64).view(-1, 3)[:, 1:]
        want = simulate(potential, script["CUTOFF"], side, 300)
        torch.testing.assert_close(got, want, rtol=0, atol=1e-8)
    kinetic, total = got.unbind(1)
    assert total.max() - total.min() < 1e-3 * kinetic.max()
    assert run(4, "many").returncode == 1
