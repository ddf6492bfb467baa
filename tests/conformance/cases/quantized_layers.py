"""Layers as PT2E leaves them: dequantized bytes on both sides of a float operator."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import int8, randn, uint8
from torch.export import Dim

from conformance import Case
from conformance.cases.quantization import SIGNED, UNSIGNED, levels, ops


class Layer(torch.nn.Module):
    """`function(input, weight, bias)` with a weight of this shape, whose outputs are along `axis`.

    `quantize` gives the input's levels as real numbers again.
    """

    def __init__(self, function, shape, quantize, axis=0, dtype=int8, is_symmetric=True):
        super().__init__()
        self.function, self.quantize, self.axis = function, quantize, axis
        self.range = SIGNED if dtype == int8 else UNSIGNED
        outputs = shape[axis or 0]
        self.register_buffer("weight", levels(*shape, dtype=dtype))
        self.register_buffer("scales", torch.rand(outputs) / 100 + 0.001)
        self.register_buffer("zero_points", torch.randint(90, (outputs,)) * (not is_symmetric))
        self.register_buffer("bias", randn(outputs))

    def forward(self, x):
        if self.axis is None:
            weight = ops.dequantize_per_tensor(self.weight, 0.01, 131, *self.range)
        else:
            parameters = self.scales, self.zero_points, self.axis
            weight = ops.dequantize_per_channel(self.weight, *parameters, *self.range)
        return self.function(self.quantize(x), weight, self.bias)


class Together(torch.nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


def static(zero_point, limits):
    def quantize(x):
        parameters = 2**-5, zero_point, *limits
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *parameters), *parameters)

    return quantize


def dynamic(x):
    parameters = *ops.choose_qparams.tensor(x, 0, 255, 1e-7, uint8), *UNSIGNED
    bytes_ = ops.quantize_per_tensor.tensor(x, *parameters)
    return ops.dequantize_per_tensor.tensor(bytes_, *parameters)


def per_token(x):
    parameters = *ops.choose_qparams_per_token_asymmetric(x, int8), *SIGNED
    return ops.dequantize_per_token(ops.quantize_per_token(x, *parameters), *parameters, x.dtype)


def linear_layers():
    return Together(
        Layer(F.linear, (37, 900), static(100, UNSIGNED)),
        Layer(F.linear, (70, 900), static(0, SIGNED), is_symmetric=False),
        Layer(F.linear, (5, 900), dynamic, axis=None, dtype=uint8),
        Layer(lambda x, w, _: F.linear(x, w).relu(), (16, 900), per_token),
        Layer(lambda x, w, b: x @ w + b, (900, 20), static(-7, SIGNED), axis=1),
    )


def convolutions():
    padded = partial(F.conv2d, padding=(1, 2))
    return Together(
        Layer(padded, (20, 12, 3, 3), static(77, UNSIGNED)),
        Layer(padded, (70, 12, 9, 9), static(-5, SIGNED), is_symmetric=False),
        Layer(partial(padded, groups=2, stride=2, dilation=2), (10, 6, 3, 2), dynamic),
        Layer(partial(F.conv2d, padding="same"), (8, 12, 2, 3), dynamic, axis=None, dtype=uint8),
        Layer(F.conv2d, (33, 12, 1, 1), static(0, UNSIGNED)),
        Layer(partial(F.conv2d, stride=2), (16, 12, 1, 1), static(9, UNSIGNED)),
        Layer(lambda x, w, b: F.conv1d(x.flatten(2), w, b, 3, 2), (9, 12, 5), static(9, SIGNED)),
        Layer(lambda x, w, b: F.conv3d(x[:, None], w, b, 1, 1), (6, 1, 3, 3, 3), static(9, SIGNED)),
    )


def small_groups():
    grouped = partial(F.conv2d, padding=1, groups=12)
    return Together(
        Layer(grouped, (12, 1, 3, 3), static(77, UNSIGNED)),
        Layer(partial(grouped, stride=2), (24, 1, 5, 5), static(-9, SIGNED), is_symmetric=False),
        Layer(grouped, (36, 1, 3, 3), dynamic),
        Layer(partial(grouped, groups=3), (12, 4, 3, 3), dynamic, axis=None, dtype=uint8),
    )


def winograd():
    padded = partial(F.conv2d, padding=1)
    return Together(
        Layer(padded, (40, 36, 3, 3), static(77, UNSIGNED)),
        Layer(F.conv2d, (16, 36, 3, 3), static(-5, SIGNED)),
        Layer(padded, (16, 36, 3, 3), dynamic, is_symmetric=False),
    )


class StoredBytes(torch.nn.Module):
    """Weight-only quantization, in the forms that users write it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("bytes", levels(40, 96))
        self.register_buffer("nibbles", torch.randint(16, (40, 96), dtype=uint8))
        self.register_buffer("scales", torch.rand(40, 3) / 10)
        self.register_buffer("zeros", torch.rand(40, 3) * 15)
        self.register_buffer("halves", randn(40, 96).bfloat16())
        codes = self.nibbles.int().repeat(2, 1)
        self.register_buffer("packed", torch._convert_weight_to_int4pack_for_cpu(codes, 1))
        self.register_buffer("factors", torch.rand(3, 80, 2))

    def forward(self, x):
        groups = (self.nibbles.view(40, 3, 32) - self.zeros[..., None]) * self.scales[..., None]
        return (
            x @ self.bytes.T.float() * self.scales[:, 0],
            F.linear(x, self.bytes * self.scales[:, :1]),
            F.linear(x, groups.flatten(1)),
            F.linear(per_token(x), groups.flatten(1)),
            F.linear(x, self.bytes.float() * self.scales.repeat(1, 32)),
            F.linear(x, self.halves.float()),
            F.embedding(x[:, :40].argmax(1), groups.flatten(1)),
            torch._weight_int8pack_mm(x, self.bytes, self.scales[:, 1].contiguous()),
            torch._weight_int4pack_mm_for_cpu(x, self.packed, 32, self.factors),
        )


def floats_and_levels():
    return Together(
        Layer(F.conv_transpose2d, (12, 7, 2, 2), static(77, UNSIGNED), axis=1),
        Layer(F.conv2d, (9, 12, 3, 3), lambda x: x, is_symmetric=False),
        Layer(partial(F.conv2d, groups=2), (6, 6, 1, 2), lambda x: x, axis=None, dtype=uint8),
    )


def batches(make, *shape):
    calls = [(randn(3, *shape),), (randn(11, *shape) + 1,)]
    return lambda: Case(make(), calls, dynamic=({0: Dim.DYNAMIC},))


CASES = {
    "quantized_linear_layers": batches(linear_layers, 2, 900),
    "quantized_convolutions": batches(convolutions, 12, 10, 13),
    "quantized_small_groups": batches(small_groups, 12, 5, 6),
    "quantized_winograd": batches(winograd, 36, 17, 22),
    "quantized_weights_of_convolutions": batches(floats_and_levels, 12, 5, 6),
    "quantized_weights_of_products": batches(StoredBytes, 96),
}
