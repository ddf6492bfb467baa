"""Layers and routines at the sizes where the CPU has a kernel or a vector form for their kind."""

import math

import torch
import torch.nn.functional as F
from torch import nn, randint, randn
from torch.export import Dim

from conformance import Case, case


def layers(shapes, *modules, varying=()):
    def make():
        dynamic = [dict.fromkeys(varying, Dim.DYNAMIC)] if varying else None
        model = nn.Sequential(*(module() for module in modules))
        return Case(
            model, [(randn(shape),) for shape in shapes], dynamic, options=("--threads", "2")
        )

    return make


def long_filters_with_outliers():
    model = nn.Sequential(
        nn.Conv1d(100, 130, 3, padding=2, dilation=3), nn.Conv1d(130, 130, 8, padding=3)
    )
    spoilt = randn(2, 100, 301)
    spoilt[0, 5, 100], spoilt[1, 7, 33] = math.inf, math.nan
    calls = [(randn(2, 100, 203),), (spoilt,), (randn(2, 100, 12),)]
    return Case(model, calls, [{2: Dim.DYNAMIC}], options=("--threads", "2"))


class Bytes(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", randint(120, 128, (2100, 40), dtype=torch.int8))

    def forward(self, x, y):
        return (
            torch._int_mm(x, self.weight),
            torch._int_mm(x, y),
            torch._int_mm(x[:20, :64], y[:64]).float() / 3,
        )


def products_of_bytes():
    """The sums pass 2^24, so float32 could not hold them."""
    x = randint(-128, -100, (70, 2100), dtype=torch.int8)
    return Case(Bytes(), [(x, randint(-128, 128, (2100, 24), dtype=torch.int8))], tolerance=0)


def complex_arithmetic(a, b):
    a, b = torch.view_as_complex(a), torch.view_as_complex(b)
    mixed = torch.where(a.real > 0, a * a.conj() - 2j, -a * a)
    return a @ b, (a @ b[0]).abs(), torch.einsum("bi,bij->bj", a[:, 0], b), mixed, (a * 1e30).abs()


def small_matrices(a, b):
    spread = a @ a.mT + torch.eye(5, dtype=a.dtype)
    root = torch.linalg.cholesky(spread)
    return (
        torch.linalg.solve(spread + a, b),
        torch.cholesky_solve(b, root),
        b.mT @ a,
        torch.linalg.lu_factor(a)[0],
    )


def faulty_small_matrices():
    a = randn(21, 4, 4) + 4 * torch.eye(4)
    a[3, :, 1], a[17] = 0, -a[17]
    return case(lambda a: (*torch.linalg.lu_factor_ex(a), torch.linalg.cholesky_ex(a).info), a)()


def short_rows(x):
    x = torch.where(x > 3, math.nan, x)
    return x.sum(1), x.amax(1), x.argmin(1), *x.max(1), (x * x.flip(0)).mean(1), x.prod(1)


def rankings(x):
    coarse = torch.where(x > 2.5, math.nan, x.round())
    sorts = *coarse[:, :90].sort(stable=True, descending=True), *coarse.flatten().sort(stable=True)
    return (
        sorts,
        *x.topk(20),
        *x[:, :9].topk(2, largest=False),
        coarse.topk(7).values,
        *x[:, :33].median(1),
    )


def running_totals(x):
    return (
        x.cumsum(0),
        x.cumsum(1),
        x.cumsum(2),
        (1 + x / 9).cumprod(2),
        x.mT.cumsum(1),
        x.flatten().cumsum(0),
    )


def wrapped_and_clamped(x):
    return (
        x.roll((1, -3), (1, 2)) * x.roll(5, 2),
        F.pad(x, (3, 2), "reflect"),
        F.pad(x, (1, 4), "replicate"),
    )


def planar_resizing(x):
    return F.interpolate(x, (70, 133), mode="bicubic"), F.interpolate(
        x, (17, 19), mode="bilinear", antialias=True
    )


def spectra(x):
    return (
        torch.fft.fft(x, dim=0),
        torch.fft.rfft(x, dim=1),
        torch.fft.irfft2(torch.fft.rfft2(x), s=(18, 45)),
    )


class WideFilters(nn.Module):
    def __init__(self):
        super().__init__()
        self.square = nn.Conv2d(16, 32, 5, padding=(2, 1))
        self.tall = nn.Conv2d(16, 16, (7, 3), padding="same")

    def forward(self, x):
        return self.square(x), self.tall(x)


def wide_filters():
    """Each is split into 3 x 3 filters. An infinity stays one, and reaches only its own windows."""
    image = torch.randn(1, 16, 30, 33)
    image[0, 3, 11, 17] = torch.inf
    return Case(WideFilters(), [(torch.randn_like(image),), (image,)])


CASES = {
    "wide_filters": wide_filters,
    "few_outputs": layers(
        [(2, 3, 37, 50), (1, 3, 9, 11)],
        lambda: nn.Conv2d(3, 16, 5, padding=2),
        lambda: nn.Conv2d(16, 3, 3, 2, 1),
        lambda: nn.Conv2d(3, 1, (1, 2), dilation=3),
        varying=(0, 2, 3),
    ),
    "narrow_signal": layers(
        [(2, 8, 1003)],
        lambda: nn.Conv1d(8, 8, 3, dilation=64),
        nn.ReLU,
        lambda: nn.Conv1d(8, 1, 7, padding=3),
        nn.Tanh,
    ),
    "small_volume": layers(
        [(1, 1, 9, 20, 21)],
        lambda: nn.Conv3d(1, 24, 3, 1, 1),
        lambda: nn.Conv3d(24, 32, (2, 3, 3), (2, 1, 1), 1),
    ),
    "small_groups": layers(
        [(2, 24, 13, 14)],
        lambda: nn.Conv2d(24, 24, 3, padding=1, groups=6),
        lambda: nn.Conv2d(24, 48, 3, 2, groups=24),
        lambda: nn.Conv2d(48, 48, (1, 5), groups=6),
    ),
    "wide_strided_filters": layers(
        [(2, 100, 15, 17)],
        lambda: nn.Conv2d(100, 104, 3, 2, 1),
        nn.ReLU,
        lambda: nn.ConvTranspose2d(104, 20, 4, 2, 1),
    ),
    "either_winograd_tile": layers(
        [(2, 256, 7, 7), (1, 256, 7, 7), (9, 256, 7, 7)],
        lambda: nn.Conv2d(256, 256, 3, padding=1),
        varying=(0,),
    ),
    "long_filters_with_outliers": long_filters_with_outliers,
    "products_of_bytes": products_of_bytes,
    "complex_arithmetic": case(complex_arithmetic, randn(3, 19, 21, 2), randn(3, 21, 18, 2)),
    "small_matrices": case(small_matrices, randn(37, 5, 5), randn(37, 5, 2), tolerance=1e-3),
    "small_matrices_in_float64": case(
        small_matrices, randn(11, 5, 5).double(), randn(11, 5, 2).double()
    ),
    "faulty_small_matrices": faulty_small_matrices,
    "short_rows": case(short_rows, randn(203, 21)),
    "rankings": case(rankings, randn(9, 2003), options=("--threads", "3")),
    "running_totals": case(running_totals, randn(19, 35, 21)),
    "wrapped_and_clamped": case(wrapped_and_clamped, randn(2, 19, 37)),
    "planar_resizing": case(planar_resizing, randn(2, 3, 41, 50)),
    "spectra": case(spectra, randn(6, 18, 45)),
}
