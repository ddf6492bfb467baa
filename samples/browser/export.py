"""Downloads ResNet-18 and writes classifier.pt2 and labels.txt.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo
from torch import Tensor, nn


class Classifier(nn.Module):
    """From a canvas's RGBA bytes to the five likeliest classes."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.mean = nn.Buffer(255 * torch.tensor(self.network.pretrained_cfg["mean"]))
        self.deviation = nn.Buffer(255 * torch.tensor(self.network.pretrained_cfg["std"]))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        image = ((pixels[..., :3] - self.mean) / self.deviation).permute(2, 0, 1)
        probabilities, classes = self.network(image[None])[0].softmax(0).topk(5)
        return {"probabilities": probabilities, "classes": classes}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    canvas = torch.zeros(224, 224, 4, dtype=torch.uint8)
    torch.export.save(
        torch.export.export(Classifier().eval(), (canvas,)), folder / "classifier.pt2"
    )
    classes = ImageNetInfo()
    labels = (classes.index_to_description(i) for i in range(classes.num_classes()))
    (folder / "labels.txt").write_text("\n".join(labels))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
