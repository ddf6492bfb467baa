"""The models whose weights files are kept in each released format.

Those files hold the values of `training=1`. To add a format, run this with that release's `ingot`
on PATH and the new folder as its argument.
"""

import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators.
import torch.nn.functional as F
from torch import nn

quantized = torch.ops.quantized_decomposed
SIGNED = (-128, 127, torch.int8)


def pattern(name, *shape, training=0):
    """Values in [-0.5, 0.5) that depend on no version's random numbers."""
    position = torch.arange(torch.Size(shape).numel()) + zlib.crc32(name.encode()) % 9973
    mixed = (position * position * 7919 + position * (104729 + training * 1299709)) % 65521
    return (mixed / 65521 - 0.5).reshape(shape)


class Convolutions(nn.Module):
    """Winograd tiles of 4, and norms folded into each kind of layer. Two fold into one weight."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 24, 3, padding=1)
        self.wide = nn.Sequential(nn.Conv2d(24, 20, 3, padding=1, bias=False), nn.BatchNorm2d(20))

        self.depthwise = nn.Sequential(nn.Conv2d(20, 20, 3, groups=20), nn.BatchNorm2d(20))
        self.shared = nn.Conv2d(20, 6, 1)
        self.left, self.right = nn.BatchNorm2d(6), nn.BatchNorm2d(6)
        self.up = nn.Sequential(nn.ConvTranspose2d(6, 4, 2, stride=2), nn.BatchNorm2d(4))
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(4, 3))

    def forward(self, image):
        x = self.depthwise(self.wide(self.stem(image).relu()).relu())
        x = self.left(self.shared(x)) * self.right(self.shared(x.flip(2))).sigmoid()
        return self.head(self.up(x).mean((2, 3)))

    @staticmethod
    def inputs():
        return (pattern("image", 1, 3, 32, 32),)


class Strip(nn.Module):
    """Winograd tiles of 2."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(56, 48, 3, padding=1)

    def forward(self, strip):
        return self.layer(strip)

    @staticmethod
    def inputs():
        return (pattern("strip", 1, 56, 2, 256),)


class Decoder(nn.Module):
    """Merged projections, a tied and an untied table, a recurrent layer, and two kinds of state."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(21, 24), nn.Embedding(48, 24)
        self.norm = nn.LayerNorm(24)
        self.query, self.key = nn.Linear(24, 24), nn.Linear(24, 24, bias=False)
        self.value = nn.Linear(24, 24)
        self.recurrent = nn.GRU(24, 24)
        self.head = nn.Linear(24, 21, bias=False)
        self.head.weight = self.words.weight
        self.register_buffer("mean", torch.zeros(24))
        self.register_buffer("empty_keys", torch.zeros(48, 2, 12))
        self.register_buffer("empty_values", torch.zeros(48, 2, 12))

    def forward(self, ids, places):
        x = self.norm(self.words(ids) + self.places(places))
        query, key, value = (f(x).view(-1, 2, 12) for f in (self.query, self.key, self.value))
        self.empty_keys.index_copy_(0, places, key)
        self.empty_values.index_copy_(0, places, value)
        heads = (y.transpose(0, 1) for y in (query, self.empty_keys, self.empty_values))
        mixed = F.scaled_dot_product_attention(*heads).transpose(0, 1).reshape(-1, 24)
        x = self.recurrent(mixed)[0]
        self.mean.lerp_(x.mean(0), 0.25)
        return self.head(x + self.mean)

    @staticmethod
    def inputs():
        return torch.tensor([3, 20, 0]), torch.tensor([0, 1, 47])


class Quantized(nn.Module):
    """A layer as PT2E leaves it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("levels", torch.zeros(19, 70, dtype=torch.int8))
        self.register_buffer("scales_var", torch.zeros(19))
        self.register_buffer("zero_points", torch.zeros(19, dtype=torch.int8))
        self.bias = nn.Parameter(torch.zeros(19))

    def forward(self, x):
        x = quantized.quantize_per_tensor(x, 1 / 256, 3, *SIGNED)
        x = quantized.dequantize_per_tensor(x, 1 / 256, 3, *SIGNED)
        scales, zero_points = self.scales_var / 256, self.zero_points.long()
        weight = quantized.dequantize_per_channel(self.levels, scales, zero_points, 0, *SIGNED)
        return F.linear(x, weight, self.bias)

    @staticmethod
    def inputs():
        return (pattern("x", 2, 70),)


class Folded(nn.Module):
    """Results that are stored in place of the tensors that they come from, one in a branch."""

    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(3))
        self.register_buffer("covariance", torch.zeros(3, 3))

    def forward(self, x):
        def whiten(x):
            return x @ torch.linalg.inv(self.covariance + 2 * torch.eye(3))

        return torch.cond(x.sum() < 9, whiten, lambda x: x + 1, (x,)) * self.logits.softmax(0)

    @staticmethod
    def inputs():
        return (pattern("x", 2, 3),)


# Each file's name, and its model and options.
FILES = {
    "convolutions": (Convolutions, ()),
    "convolutions_cuda": (Convolutions, ("--target=cuda",)),
    "convolutions_int8": (Convolutions, ("--precision=int8",)),
    "decoder": (Decoder, ()),
    "decoder_bf16": (Decoder, ("--precision=bf16",)),
    "decoder_cuda_fp16": (Decoder, ("--target=cuda", "--precision=fp16")),
    "decoder_fp16": (Decoder, ("--precision=fp16",)),
    "decoder_int4": (Decoder, ("--precision=int4",)),
    "decoder_int8": (Decoder, ("--precision=int8",)),
    "decoder_kept": (Decoder, ("--precision=int8", "--keep=query=bf16")),
    "folded": (Folded, ()),
    "quantized": (Quantized, ()),
    "strip": (Strip, ()),
}


def trained(kind, training):
    module = kind().eval().requires_grad_(False)
    for name, tensor in module.state_dict().items():
        values = pattern(name, *tensor.shape, training=training)
        if not name.startswith("empty_"):
            scale = 1 if tensor.is_floating_point() else 200
            tensor.copy_(values * scale + name.endswith("_var"))
    return module


def save(kind, training, path):
    torch.export.save(torch.export.export(trained(kind, training), kind.inputs()), path)
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for stem, (model, options) in FILES.items():
            archive = save(model, 1, Path(folder, "model.pt2"))
            output = Path(sys.argv[1], f"{stem}.weights")
            subprocess.run(["ingot", "repack", archive, *options, "-o", output], check=True)
