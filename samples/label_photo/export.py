"""Downloads ResNet-18 and writes resnet18.pt2 and labels.txt.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo
from torch import Tensor, nn


class Labeler(nn.Module):
    """From rows of RGB pixels, between 0 and 255, to the probability of each class."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.mean = nn.Buffer(255 * torch.tensor(self.network.pretrained_cfg["mean"]))
        self.deviation = nn.Buffer(255 * torch.tensor(self.network.pretrained_cfg["std"]))

    def forward(self, pixels: Tensor) -> Tensor:
        image = ((pixels - self.mean) / self.deviation).permute(2, 0, 1)
        return self.network(image[None])[0].softmax(0)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    program = torch.export.export(Labeler().eval(), (255 * torch.rand(224, 224, 3),))
    torch.export.save(program, folder / "resnet18.pt2")
    classes = ImageNetInfo()
    labels = (classes.index_to_description(i) for i in range(classes.num_classes()))
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in labels))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
