"""Stands in for the parts of some architectures that export cannot follow, or a fixed cache breaks.

The original is checked without them.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ingot._traces import Attributes


def steady_positions(model: Any) -> int | None:
    """The most tokens before rotary frequencies change, if they do within the model's positions."""
    limits = []
    for module in model.modules():
        if getattr(module, "rope_type", None) == "longrope":
            limits.append(module.config.rope_parameters["original_max_position_embeddings"])
    return min(limits, default=None)


def _rows_of_table(table: Any, *args: Any, **kwargs: Any) -> Tensor:
    """The original would first ask whether its table of sines has to grow."""
    given = inspect.signature(type(table).forward).bind(table, *args, **kwargs).arguments
    if "position_ids" in given:
        return table.weights[given["position_ids"] + table.offset]
    past = given.get("past_key_values_length", 0)
    return table.weights[
        table.create_position_ids_from_input_ids(given["input_ids"], table.padding_idx, past)
    ]


def _attend_in_window(
    window: int | None, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
) -> tuple[Tensor, None]:
    """GPT-Neo's own takes the last slots of the cache to be the present tokens."""
    is_seen = mask == 0
    if window is not None:
        is_seen = is_seen & (torch.arange(key.shape[2]) >= is_seen.sum(-1, keepdim=True) - window)
    return nn.functional.scaled_dot_product_attention(query, key, value, is_seen, scale=1), None


def _classify_last_end(model: Any, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:
    """BART's own selects all ends of sentences, and export takes them to be two or more."""
    states = model.model(input_ids, attention_mask, use_cache=False)[0]
    counted = (input_ids == model.config.eos_token_id) * torch.arange(input_ids.shape[1])
    last = states[torch.arange(states.shape[0]), counted.amax(1)]
    return (model.classification_head(last),)


@contextlib.contextmanager
def exportable(model: Any) -> Iterator[None]:
    with Attributes(model):
        for module in model.modules():
            kind = type(module).__name__
            if getattr(module, "rope_type", None) in ("dynamic", "longrope"):
                module.rope_type = "default"  # Which they equal, within the length's limit.
            elif kind.endswith("SinusoidalPositionalEmbedding") and hasattr(module, "make_weights"):
                module.forward = functools.partial(_rows_of_table, module)
            elif kind == "GPTNeoSelfAttention" and model.can_generate():
                window = model.config.window_size if module.attention_type == "local" else None
                module._attn = functools.partial(_attend_in_window, window)
            elif kind.endswith("BartForSequenceClassification"):
                module.forward = functools.partial(_classify_last_end, module)
        yield
