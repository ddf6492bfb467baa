"""Measures how the time and memory of `ingot compile` grow with a graph and with its weights."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn

from .artifacts import cached
from .report import rows_text

BLOCK_NODES = 10
LAYER_WIDTH = 5000  # 100 MB of weights.


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(16), nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        y = self.linear(self.norm(x)).relu().view(2, 4, 4, 4).transpose(1, 2).reshape(2, 4, 16)
        return x + y.softmax(-1) * y.sum(-1, keepdim=True)


def many_nodes(count: int) -> Path:
    def make(path: Path) -> None:
        model = nn.Sequential(*(Block() for _ in range(count // BLOCK_NODES)))
        torch.export.save(torch.export.export(model.eval(), (torch.ones(2, 4, 16),)), path)

    return cached("nodes.pt2", make, count)


def write_large_weights(megabytes: int, path: Path) -> None:
    layers = [nn.Linear(LAYER_WIDTH, LAYER_WIDTH) for _ in range(megabytes // 100)]
    inputs = (torch.ones(1, LAYER_WIDTH),)
    torch.export.save(torch.export.export(nn.Sequential(*layers).eval(), inputs), path)


def compile_cost(archive: Path, folder: Path) -> list[str]:
    """GNU time measures it, since a child of this process would count its parent's memory."""
    command = ["time", "--format", "%U %S %M", "ingot", "compile", str(archive), "-qo", str(folder)]
    printed = subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr
    user, system, kibibytes = map(float, printed.split()[-3:])
    return [f"{user + system:.1f}", f"{kibibytes * 1024 / 1e6:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="*", default=[5000, 50000], metavar="N")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[500, 5000], metavar="N")
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder, archive = Path(name), Path(name, "weights.pt2")
        for count in args.nodes:
            rows.append([f"{count:,} nodes", *compile_cost(many_nodes(count), folder)])
        for size in args.megabytes:
            write_large_weights(size, archive)
            rows.append([f"{size:,} MB of weights", *compile_cost(archive, folder)])
    print("\n".join(rows_text(["Archive", "CPU seconds", "Peak resident MB"], rows)))


if __name__ == "__main__":
    main()
