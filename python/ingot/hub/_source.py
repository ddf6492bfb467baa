"""A model on the hub or in a folder."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import cached_file

from ingot._errors import ExportError
from ingot.hub._repairs import steady_positions


class Source:
    def __init__(self, name: str, max_length: int | None = None) -> None:
        self.name, self.max_length = name, max_length
        self.config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        self.architecture: str = (self.config.architectures or [self.config.model_type])[0]
        self.notes: list[str] = []  # For the user, on where the result departs from the original.

    def path(self, file: str) -> Path | None:
        found = cached_file(self.name, file, _raise_exceptions_for_missing_entries=False)
        return Path(found) if found else None

    def read_json(self, file: str) -> Any:
        path = self.path(file)
        return path and json.loads(path.read_bytes())

    def load(self, auto_class: Any, unused: str | None = None) -> Any:
        """Transformers would fill missing weights with random numbers."""
        try:
            model, report = auto_class.from_pretrained(
                self.name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        except (SafetensorError, RuntimeError) as error:
            raise ExportError(f"cannot load the weights of {self.name}: {error}") from error
        missing = sorted(key for key in report["missing_keys"] if unused not in key.split("."))
        if missing:
            raise ExportError(f"{self.name} has no {missing[0]}, so was not trained for this task")
        return model.eval()

    def tokenizer(self) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise ExportError(f"{self.name} has no tokenizer: save it beside the model")
        return tokenizer

    def length_limit(self, model: Any, usual: int) -> int:
        """The most tokens: as the user says, or else `usual` if the model has so many positions."""
        config = self.config.get_text_config()
        positions = getattr(config, "max_target_positions", None) or getattr(
            config, "max_position_embeddings", None
        )
        table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        if positions and (padding := getattr(table, "padding_idx", None)) is not None:
            positions -= padding + 1  # RoBERTa and its kin count from there.
        positions = steady_positions(model) or positions
        if not positions or positions < 0:
            return self.max_length or usual
        if self.max_length and self.max_length > positions:
            raise ExportError(f"--max-length is {self.max_length}, but the model takes {positions}")
        return self.max_length or min(usual, positions)
