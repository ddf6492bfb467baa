"""One small model that reaches every tuned kernel and the kinds of generated loops."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn, special
from torch.export import Dim

from conformance.cases.quantized_layers import UNSIGNED, Layer, StoredBytes, static
from conformance.comparison import LAYER_ERRORS

NAN, INF = float("nan"), float("inf")
ODD_VALUES = [NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 1e-40]
# The members of the output, in the order in which driver.cpp writes them.
GROUPS = {
    torch.float32: "floats",
    torch.float64: "doubles",
    torch.float16: "halves",
    torch.int64: "integers",
    torch.int8: "bytes",
    torch.bool: "flags",
}
OPTIONS = [f"--keep=narrow.{name}={name}" for name in LAYER_ERRORS]
DYNAMIC_SHAPES = None, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}


def make_inputs():
    """No size is a multiple of a vector's, and each is large enough to be shared among threads."""
    values = torch.cat([torch.tensor(ODD_VALUES), 2 * torch.randn(9000)])
    small = torch.randint(-128, 128, (301,), dtype=torch.int8)
    return torch.randn(1, 3, 45, 45), torch.randn(67, 40), values, small


def vector_loops(x):
    functions = (
        *(torch.exp, torch.expm1, torch.log, torch.log1p, torch.sigmoid, torch.tanh, torch.erf),
        *(torch.sin, torch.cos, torch.sqrt, torch.round, torch.floor, torch.ceil, torch.trunc),
        *(torch.relu, torch.isnan, torch.isfinite),
    )
    mask, finite = x > 0.25, x[len(ODD_VALUES) :]
    return (
        *(function(x) for function in functions),
        *(mask, torch.where(mask, x, -x.abs()), torch.maximum(x, x.flip(0)), x.clamp(-1, 1)),
        *(x[::3] * torch.arange(x[::3].shape[0]), torch.atan(x).tanh(), F.pad(x, (3, 2)).exp()),
        *(x.amax(), finite.amin(), finite.square().sum(), finite.argmax()),
    )


def scalar_loops(x, small):
    x = x[:200]
    z = torch.complex(x[len(ODD_VALUES) :], x[len(ODD_VALUES) :].flip(0))
    return (
        *(x.long(), (x * 1e9).int().long(), x.half(), x.bfloat16().float(), x.double().asinh()),
        *(x % 0.75, x**x, x.lgamma(), special.bessel_j0(x.nan_to_num(0, 0, 0).clamp(-4, 4))),
        *(small * 3, small // -3, small >> 2, small < 0, small.float(), small.cumsum(0)),
        *(torch.arange(small.shape[0]) * 2654435761 % 4294967311, small.long().clamp(max=1 << 33)),
        *(small.long() << 40, small.sort(stable=True).indices, torch.nonzero(small > 100)),
        torch.view_as_real(z.exp() / z),
    )


class NarrowLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.tied = nn.Embedding(70, 40)
        self.convolution = nn.Conv2d(3, 20, 3, stride=4, padding=1)
        self.winograd = nn.Conv2d(64, 20, 3)

    def forward(self, image, sequence, small):
        results = (
            *(F.linear(rows, self.tied.weight) for rows in (sequence, sequence[:1])),
            self.tied(small.long() & 63),
            self.convolution(image),
            self.winograd(image.flatten().repeat(4)[: 64 * 324].view(1, 64, 18, 18)),
        )
        return [result.flatten() for result in results]


class Tour(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            *(nn.Conv2d(3, 36, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(36, 36, 3, padding=1), nn.SiLU()),  # Winograd's algorithm.
            nn.Conv2d(36, 36, 3, padding=1, groups=36),
            nn.Conv2d(36, 36, 5, stride=2, groups=36),
            *(nn.Conv2d(36, 19, 1), nn.MaxPool2d(2)),
        )
        self.line = nn.Conv1d(64, 80, 3, dilation=2)  # Winograd's, along one dimension.
        self.wide = nn.Linear(120, 112)  # In pairs of terms.
        self.small = nn.Conv2d(3, 4, 7, padding=3)  # Compiled for its sizes.
        self.norm = nn.LayerNorm(40)
        self.project = nn.Linear(40, 120)
        self.lstm = nn.LSTM(40, 21)
        self.gru = nn.GRU(21, 18)
        self.quantized = Layer(F.conv2d, (20, 3, 3, 3), static(77, UNSIGNED))
        self.byte_winograd = Layer(F.conv2d, (20, 24, 3, 3), static(77, UNSIGNED))
        self.byte_depthwise = Layer(partial(F.conv2d, groups=3), (3, 1, 3, 3), static(9, UNSIGNED))
        self.weight_only = Layer(F.conv2d, (20, 3, 3, 3), lambda x: x)
        self.stored = StoredBytes()
        self.narrow = nn.ModuleDict({name: NarrowLayers() for name in LAYER_ERRORS})

    def transform(self, sequence):
        heads = F.gelu(self.project(self.norm(sequence))).view(1, -1, 3, 2, 20)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        scores = query @ key.mT
        fixed = sequence[:32]
        return (
            F.scaled_dot_product_attention(query, key, value, is_causal=True),
            F.scaled_dot_product_attention(query, key, value, scores > scores.amin(-1, True)),
            *(scores.softmax(-1), sequence.log_softmax(-1), sequence.sum(0)),
            self.project(sequence[:1]),
            *(self.wide(self.project(sequence)), sequence.cumsum(0), sequence.topk(3).indices),
            self.gru(self.lstm(fixed[:, None])[0])[0],
            torch.view_as_real(torch.fft.rfft(sequence)),
            *(torch.linalg.pinv(fixed), torch.linalg.svdvals(fixed.view(-1, 4, 4))),
            torch.linalg.solve(fixed[:5, :5] + 8 * torch.eye(5), fixed[:5, 5:8]),
        )

    def forward(self, image, sequence, values, small):
        results = (
            *(
                self.image(image),
                self.small(image),
                *(self.quantized(image), self.byte_depthwise(image)),
                self.byte_winograd(image.flatten()[: 24 * 252].view(1, 24, 14, 18)),
                *self.transform(sequence),
            ),
            *(*vector_loops(values), *scalar_loops(values, small)),
            F.interpolate(small[:294].view(1, 2, 7, 21).byte(), (9, 17), mode="bicubic").long(),
            self.line(image.flatten()[: 64 * 90].view(1, 64, 90).repeat(1, 1, 2)),
        )
        groups = {name: [] for name in GROUPS.values()}
        for result in results:
            groups[GROUPS[result.dtype]].append(result.flatten())
        stored = self.weight_only(image), *self.stored(image.flatten()[: 13 * 96].view(13, 96))
        groups["stored"] = [result.flatten() for result in stored]
        return groups | {
            name: layers(image, sequence, small) for name, layers in self.narrow.items()
        }
