"""What each kind of model has to supply."""

import abc
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from ingot._archive import Archive
from ingot._errors import ExportError
from ingot._model import Model

TOLERANCE = 1e-3  # Of a result's largest magnitude.
# Some models attend in another way once a text passes a window of some hundred tokens.
LONG_TEXT_TOKENS = 800
TEXTS = (
    "Ada Lovelace wrote the first program in London, and",
    "Rain.",
    "The small boat left the harbor before sunrise, and it did not return until the evening.",
)


class Task(abc.ABC):
    main: str  # The program in project/, without its suffix.
    model: Any  # The original.
    processor: Any  # The tokenizer, or what prepares images or sound.
    example: Tensor  # The input that the program takes by default.
    labels: Iterable[str] = ()

    @abc.abstractmethod
    def export(self) -> Archive: ...

    @abc.abstractmethod
    def verify(self, compiled: Model) -> float:
        """The largest difference from the original, at other sizes than those of export."""

    @abc.abstractmethod
    def settings(self) -> dict[str, Any]:
        """What fills the program's @NAMES@."""

    def save_processor(self, folder: Path) -> None:
        self.processor.save_pretrained(folder)


def labels_of(model: Any) -> list[str]:
    return [str(label) for _, label in sorted(model.config.id2label.items())]


def require_close(got: Tensor, wanted: Tensor) -> float:
    finite = wanted.isfinite()
    difference = float("inf")
    if got.shape == wanted.shape and finite.any() and got[~finite].equal(wanted[~finite]):
        largest = wanted[finite].abs().max().clamp(min=1e-30)
        difference = float((got - wanted)[finite].abs().max() / largest)
    if not difference <= TOLERANCE:
        raise ExportError(
            f"the compiled model differs from the original by {difference:.1e} of its magnitude"
        )
    return difference
