"""The steps by which Sentence Transformers makes one vector of a text's tokens."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ingot._errors import ExportError
from ingot.hub._source import Source


def _weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


def _counted(mask: Tensor) -> Tensor:
    return mask * torch.arange(1, mask.shape[1] + 1)[:, None]


# Each takes [batch, length, width] and a mask of [batch, length, 1]. Padding is on the right.
_MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda tokens, mask: (
        (tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-9).sqrt()
    ),
    "weightedmean": lambda tokens, mask: _weighted_mean(tokens, _counted(mask)),
    "lasttoken": lambda tokens, mask: tokens.take_along_dim(
        _counted(mask).argmax(1, keepdim=True), 1
    )[:, 0],
}
_SWITCHES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


class Pooling(nn.Module):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.modes, self.after = ["mean"], nn.Sequential()
        steps = source.read_json("modules.json")
        if not steps:
            source.notes.append("the model names no pooling, so the mean of its tokens is taken")
        for step in steps or ():
            kind, folder = step["type"].rpartition(".")[2], PurePosixPath(step["path"])
            if kind == "Pooling":
                self.modes = _modes_of(_settings_of(source, folder))
            elif kind == "Normalize":
                self.after.append(_Normalize())
            elif kind == "Dense":
                self.after.extend(_dense(source, folder))
            elif kind != "Transformer":
                raise ExportError(f"the step {step['type']} of modules.json is not supported")

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        weights = mask[..., None].to(tokens.dtype)
        return self.after(torch.cat([_MODES[mode](tokens, weights) for mode in self.modes], 1))


def _settings_of(source: Source, folder: PurePosixPath) -> dict[str, Any]:
    settings = source.read_json(str(folder / "config.json"))
    if settings is None:
        raise ExportError(f"modules.json names {folder}, which has no config.json")
    return settings


def _modes_of(settings: dict[str, Any]) -> list[str]:
    if not settings.get("include_prompt", True):
        raise ExportError("a pooling that leaves out the prompt is not supported")
    modes = settings.get("pooling_mode") or [
        mode for mode in _MODES if settings.get(f"pooling_mode_{_SWITCHES.get(mode, mode)}")
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(_MODES):
        raise ExportError(f"the pooling {modes} is not supported")
    return modes


def _dense(source: Source, folder: PurePosixPath) -> nn.Sequential:
    settings, file = _settings_of(source, folder), source.path(str(folder / "model.safetensors"))
    activation = settings["activation_function"]
    if not file or not activation.startswith("torch.nn.") or settings.get("use_residual"):
        raise ExportError(f"{folder} must be a plain layer of torch.nn, in model.safetensors")
    linear = nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
    nn.ModuleDict({"linear": linear}).load_state_dict(load_file(file))
    return nn.Sequential(linear, getattr(nn, activation.rpartition(".")[2])())
