"""Exports a small model, compiles it, runs the generated C++ and compares it with PyTorch.

Usage: python demo.py FOLDER, with `ingot` on PATH. `./dev demo` does that.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

TOLERANCE = 1e-5  # Outputs are probabilities, so this is an absolute difference.


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.head = nn.Linear(16, 10)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        features = self.norm(self.conv(image)).relu().mean((2, 3))
        probabilities = self.head(features).softmax(-1)
        return {"probabilities": probabilities, "label": probabilities.argmax(-1)}


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def ingot(*arguments: str) -> None:
    command = ["ingot", *arguments]
    print("$", shlex.join(command), flush=True)
    if subprocess.run(command).returncode != 0:
        sys.exit("demo: ingot failed")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    torch.manual_seed(0)
    model = Classifier().eval()

    step("Export a classifier with a dynamic batch size, as classifier.pt2")
    shapes = {"image": {0: torch.export.Dim("batch", min=1, max=64)}}
    program = torch.export.export(model, (torch.randn(2, 3, 32, 32),), dynamic_shapes=shapes)
    torch.export.save(program, "classifier.pt2")

    step("Compile it to C++ that needs no libtorch")
    ingot("compile", "classifier.pt2", "-o", "generated", "--standalone")

    step("The header, generated/classifier.h")
    print(Path("generated/classifier.h").read_text(), end="")

    step("Build that source and run it on five images")
    images = torch.randn(5, 3, 32, 32) + 3 * torch.randn(5, 3, 1, 1)
    save_file({"image": images}, "in.safetensors")
    files = "--input", "in.safetensors", "--output", "out.safetensors"
    ingot("run", "classifier.pt2", "--standalone", *files)

    step("Compare with PyTorch")
    outputs = load_file("out.safetensors")
    probabilities, labels = outputs["0"], outputs["1"]
    with torch.no_grad():
        expected = model(images)
    difference = float((probabilities - expected["probabilities"]).abs().max())
    print("Labels from Ingot:  ", labels.tolist())
    print("Labels from PyTorch:", expected["label"].tolist())
    print(f"Largest difference between probabilities: {difference:.1e}")
    if not (difference <= TOLERANCE and torch.equal(labels, expected["label"])):
        sys.exit("demo: the results differ")
    print(f"\nThey match. The generated code is in {Path.cwd() / 'generated'}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
