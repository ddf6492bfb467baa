"""Image classifiers, of Transformers and of timm."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from torch.export import Dim

from ingot._archive import Archive
from ingot._export import export
from ingot._model import Model
from ingot.hub._source import Source
from ingot.hub._task import Task, labels_of, require_close


class _Classifier(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.model(pixel_values=pixel_values).logits


class ImageClassification(Task):
    main = "image_classification"

    def __init__(self, source: Source) -> None:
        model = self.model = source.load(transformers.AutoModelForImageClassification)
        self.module, self.labels = _Classifier(model).eval(), labels_of(model)
        self.processor = transformers.AutoImageProcessor.from_pretrained(
            source.name, trust_remote_code=False
        )
        greys = (
            Image.effect_mandelbrot((256, 256), (-2, -1.5, 1, 1.5), 64),
            Image.linear_gradient("L"),
            Image.radial_gradient("L"),
        )
        images = [Image.merge("RGB", greys[first:] + greys[:first]) for first in range(3)]
        if getattr(source.config, "num_channels", 3) == 1:
            images = list(greys)
        self.images = torch.cat(
            [self.processor(image, return_tensors="pt")["pixel_values"] for image in images]
        )
        self.example = self.images[0]

    def export(self) -> Archive:
        sizes = ({0: Dim("batch", min=1)},)
        return export(self.module, self.images[:2], dynamic_shapes=sizes, check=False)

    def verify(self, compiled: Model) -> float:
        batches = self.images, self.images[:1]
        return max(require_close(compiled(batch), self.module(batch)) for batch in batches)

    def settings(self) -> dict[str, Any]:
        return {"SHAPE": list(self.example.shape)}

    def save_processor(self, folder: Path) -> None:
        # timm's writes nothing when it is asked to save itself.
        self.processor.to_json_file(folder / "preprocessor_config.json")
