"""A stack of linear layers, as torchao quantizes it and as `--precision` does."""

import copy
from importlib.metadata import version
from typing import Any

import torch

from .models import Model

WIDTH, LAYERS = 1024, 8
# Each with the precision of the same width.
SCHEMES = {
    "int8_weights": "int8",
    "int8_dynamic": "int8",
    "int4_weights": "int4",
    "int4_dynamic": "int4",
    "int4_packed": "int4",
}
NAMES = tuple(f"{scheme}.{rows}" for scheme in SCHEMES for rows in (1, 128))


def config(scheme: str) -> Any:
    from torchao import quantization
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

    four_bits = torch.int4, quantization.PerGroup(32)  # type: ignore[attr-defined]
    return {
        "int8_weights": quantization.Int8WeightOnlyConfig(),
        "int8_dynamic": quantization.Int8DynamicActivationInt8WeightConfig(),
        "int4_weights": quantization.IntxWeightOnlyConfig(*four_bits),
        "int4_dynamic": quantization.Int8DynamicActivationIntxWeightConfig(*four_bits),
        "int4_packed": PrototypeInt4WeightOnlyConfig(group_size=128),
    }[scheme]


def models(name: str) -> tuple[Model, Model]:
    """The quantized model, and the one of floats."""
    from torchao.quantization import quantize_

    scheme, rows = name.split(".")
    torch.manual_seed(0)
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
    floats = torch.nn.Sequential(*(part for each in layers for part in (each, torch.nn.ReLU())))
    inputs = (torch.randn(int(rows), WIDTH),)
    module = copy.deepcopy(floats)
    quantize_(module, config(scheme))
    quantized, wide = Model(name, (module, inputs)), Model(f"layers.{rows}", (floats, inputs))
    quantized.variant = wide.variant = (WIDTH, LAYERS, version("torchao"))
    return quantized, wide
