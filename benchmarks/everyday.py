"""Models from many fields, written as their users write them. Each stands for a kind of work."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn

from .workloads import Workload

EVERYDAY: dict[str, Callable[[], Workload]] = {}


def workload(make: Callable[[], Workload]) -> Callable[[], Workload]:
    EVERYDAY[make.__name__] = make
    return make


class Net(nn.Module):
    """A module made of named parts and a function `run(self, *inputs)`."""

    def __init__(self, run: Callable[..., Tensor], **parts: nn.Module | Tensor) -> None:
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, Tensor) else part)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.run(self, *inputs)


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def residual(*layers: nn.Module) -> nn.Module:
    return Net(lambda m, x: x + m.body(x), body=nn.Sequential(*layers))


def first_output(model: nn.Module) -> nn.Module:
    return Net(lambda m, *inputs: m.model(*inputs)[0], model=model)


@workload
def diffusion_unet() -> Workload:
    """Group norm, SiLU, nearest upsampling and attention between convolutions."""

    def block(c: int) -> nn.Module:
        return residual(
            *(
                m
                for _ in range(2)
                for m in (nn.GroupNorm(32, c), nn.SiLU(), nn.Conv2d(c, c, 3, padding=1))
            )
        )

    def run(m: Any, x: Tensor) -> Tensor:
        skip = m.first(x)
        low = m.down(skip)
        tokens = low.flatten(2).transpose(1, 2)
        low = low + m.attend(tokens, tokens, tokens, need_weights=False)[0].transpose(1, 2).reshape(
            low.shape
        )
        return m.last(torch.cat([skip, F.interpolate(low, scale_factor=2.0)], 1))

    return Net(
        run,
        first=nn.Sequential(nn.Conv2d(4, 64, 3, padding=1), block(64)),
        down=nn.Sequential(nn.Conv2d(64, 128, 3, 2, 1), block(128)),
        attend=nn.MultiheadAttention(128, 4, batch_first=True),
        last=nn.Sequential(nn.Conv2d(192, 64, 1), block(64), nn.Conv2d(64, 4, 3, padding=1)),
    ), (randn(1, 4, 48, 48),)


@workload
def vocoder() -> Workload:
    """Transposed and dilated 1-D convolutions over long signals."""
    layers: list[nn.Module] = [nn.Conv1d(80, 128, 7, padding=3)]
    for c, stride in (128, 8), (64, 8), (32, 4):
        layers += [
            nn.LeakyReLU(0.1),
            nn.ConvTranspose1d(c, c // 2, 2 * stride, stride, stride // 2),
        ]
        layers += [
            residual(nn.LeakyReLU(0.1), nn.Conv1d(c // 2, c // 2, 7, dilation=d, padding=3 * d))
            for d in (1, 3)
        ]
    return nn.Sequential(*layers, nn.Conv1d(16, 1, 7, padding=3), nn.Tanh()), (randn(1, 80, 64),)


@workload
def graph_network() -> Workload:
    """Gathers, an MLP per edge, and sums scattered into nodes."""

    def run(m: Any, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        for message in m.messages:
            x = x + torch.zeros_like(x).index_add(
                0, target, message(torch.cat([x[source], x[target]], 1))
            )
        return x

    messages = nn.ModuleList(mlp(64, 32, 32, activation=nn.SiLU) for _ in range(2))
    return Net(run, messages=messages), (
        randn(2000, 32),
        randint(2000, (20_000,)),
        randint(2000, (20_000,)),
    )


@workload
def float64_mlp() -> Workload:
    """A surrogate inside a simulation: double precision."""
    return mlp(32, 128, 128, 128, 8, activation=nn.Tanh).double(), (randn(1024, 32).double(),)


@workload
def wide_lstm() -> Workload:
    """Recurrent weights that do not fit the first caches."""
    return first_output(nn.LSTM(80, 320, 2, bidirectional=True, batch_first=True)), (
        randn(1, 100, 80),
    )


@workload
def wavenet() -> Workload:
    """An amplifier model: eight channels, gated dilated convolutions, one audio block."""

    def run(m: Any, x: Tensor) -> Tensor:
        x = m.first(x)
        for dilated, mix in zip(m.dilated, m.mix, strict=True):
            a, b = dilated(x).chunk(2, 1)
            x = x[..., -a.shape[-1] :] + mix(a.tanh() * b.sigmoid())
        return m.last(x)

    return Net(
        run,
        first=nn.Conv1d(1, 8, 1),
        dilated=nn.ModuleList(nn.Conv1d(8, 16, 3, dilation=2**i) for i in range(9)),
        mix=nn.ModuleList(nn.Conv1d(8, 8, 1) for _ in range(9)),
        last=nn.Conv1d(8, 1, 1),
    ), (randn(1, 1, 2048),)


@workload
def volume_unet() -> Workload:
    """3-D convolution, instance norm, pooling and transposed convolution."""

    def block(a: int, b: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv3d(a, b, 3, padding=1), nn.InstanceNorm3d(b, affine=True), nn.LeakyReLU()
        )

    low = nn.Sequential(nn.MaxPool3d(2), block(16, 32), nn.ConvTranspose3d(32, 16, 2, 2))
    return nn.Sequential(block(1, 16), residual(low), block(16, 16), nn.Conv3d(16, 3, 1)), (
        randn(1, 1, 32, 32, 32),
    )


@workload
def experts() -> Workload:
    """A mixture of experts: routing with topk, and sizes that depend on data."""

    def run(m: Any, x: Tensor) -> Tensor:
        weight, chosen = m.router(x).softmax(-1).topk(2)
        out = torch.zeros_like(x)
        for number, expert in enumerate(m.experts):
            token, slot = torch.where(chosen == number)
            out = out.index_add(0, token, expert(x[token]) * weight[token, slot, None])
        return out

    parts = nn.ModuleList(mlp(256, 512, 256, activation=nn.GELU) for _ in range(8))
    return Net(run, router=nn.Linear(256, 8), experts=parts), (randn(128, 256),)


@workload
def wav2vec2() -> Workload:
    """Strided convolutions on raw sound, and a grouped one with 128 taps."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    config = Wav2Vec2Config(
        hidden_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=1024,
        conv_dim=(128,) * 7,
    )
    return first_output(Wav2Vec2Model(config)), (randn(1, 32_000),)


@workload
def retrieval() -> Workload:
    """Scores against a catalogue, then the best hundred."""

    def run(m: Any, query: Tensor) -> Tensor:
        return (F.normalize(m.tower(query)) @ m.items.T).topk(100).values

    return Net(run, tower=mlp(64, 128, 32), items=randn(100_000, 32)), (randn(8, 64),)


@workload
def super_resolution() -> Workload:
    """Few channels on a large picture, pixel shuffle, bicubic resizing."""
    body = nn.Sequential(
        nn.Conv2d(3, 16, 5, padding=2),
        nn.PReLU(16),
        nn.Conv2d(16, 12, 3, padding=1),
        nn.PixelShuffle(2),
    )
    return Net(
        lambda m, x: m.body(x) + F.interpolate(x, scale_factor=2.0, mode="bicubic"), body=body
    ), (randn(1, 3, 240, 320),)


@workload
def fourier_operator() -> Workload:
    """2-D FFTs and complex products."""

    def run(m: Any, x: Tensor) -> Tensor:
        modes = torch.einsum(
            "bixy,ioxy->boxy", torch.fft.rfft2(x)[..., :12, :12], torch.view_as_complex(m.modes)
        )
        return F.gelu(torch.fft.irfft2(modes, s=x.shape[-2:]) + m.local(x))

    layers = (
        Net(run, modes=randn(24, 24, 12, 12, 2) / 24, local=nn.Conv2d(24, 24, 1)) for _ in range(3)
    )
    return nn.Sequential(*layers), (randn(1, 24, 96, 96),)


@workload
def label_map() -> Workload:
    """The end of a segmenter: bilinear upsampling, then argmax over classes."""

    def run(m: Any, x: Tensor) -> Tensor:
        return F.interpolate(m.classes(x), size=(512, 512), mode="bilinear").argmax(1)

    return Net(run, classes=nn.Conv2d(64, 21, 1)), (randn(1, 64, 64, 64),)


@workload
def resnext() -> Workload:
    """Grouped convolutions with four channels a group."""
    from torchvision.models.resnet import Bottleneck, ResNet

    return ResNet(Bottleneck, [1, 1, 1, 1], groups=32, width_per_group=4), (randn(1, 3, 160, 160),)


@workload
def point_cloud() -> Workload:
    """Pairwise distances, nearest neighbours, an MLP and a maximum over them."""

    def run(m: Any, points: Tensor) -> Tensor:
        near = points[torch.cdist(points, points).topk(16, largest=False).indices]
        return m.edge(near - points[:, None]).amax(1)

    return Net(run, edge=mlp(3, 32, 64)), (randn(1024, 3),)


@workload
def narrow_mlp() -> Workload:
    """A small network on very many rows: its activations do not fit any cache."""
    return mlp(8, 32, 32, 32, 3), (randn(100_000, 8),)


@workload
def padded_sentences() -> Workload:
    """A batch of sentences of unequal length: over half of the tokens are padding."""
    from transformers import BertConfig, BertModel

    def run(m: Any, ids: Tensor, mask: Tensor) -> Tensor:
        return (m.model(ids, mask)[0] * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    model = BertModel(
        BertConfig(
            hidden_size=384, num_hidden_layers=2, num_attention_heads=12, intermediate_size=1536
        )
    )
    mask = (torch.arange(64) < torch.tensor([64, 12, 20, 9, 33, 17, 41, 25])[:, None]).long()
    return Net(run, model=model), (randint(1000, (8, 64)), mask)


@workload
def gaussian_process() -> Workload:
    """Dense linear algebra: Cholesky and triangular solves."""

    def run(m: Any, x: Tensor, y: Tensor) -> Tensor:
        kernel = torch.exp(-(x[:, None] - x).square().sum(-1)) + torch.eye(len(x))
        return kernel @ torch.cholesky_solve(y, torch.linalg.cholesky(kernel))

    return Net(run), (randn(512, 4), randn(512, 16))


def build(name: str) -> Workload:
    torch.manual_seed(0)
    model, inputs = EVERYDAY[name]()
    return model.eval(), inputs
