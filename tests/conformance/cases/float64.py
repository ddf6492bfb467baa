"""Double precision on vectors and tuned products, and the factorizations that rest on those."""

import torch
import torch.nn.functional as F
from torch import nn

from conformance import Case, case


def doubles(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def products(a, b):
    return (
        a @ b,
        a[0, 0] @ b[1, 2],
        a[:, :, :1] @ b[0, 0],
        a.mT @ a,
        a[:, :1] @ b[:1, :, :, 3:40:2],
        a[..., :0] @ b[..., :0, :],
    )


def layers():
    model = nn.Sequential(
        nn.Conv2d(3, 10, 3, padding=1),
        nn.SiLU(),
        nn.Conv2d(10, 14, (3, 2), stride=(2, 1), dilation=(1, 2), padding=(1, 0), groups=2),
        nn.Conv2d(14, 14, 3, padding=1, groups=14),
        nn.GELU(),
        nn.ConvTranspose2d(14, 6, 3, 2),
        nn.AdaptiveAvgPool2d((5, 37)),
        nn.Linear(37, 19),
        nn.LayerNorm(19),
        nn.Tanh(),
    ).double()
    calls = [(doubles(batch, 3, 13, 11),) for batch in (2, 1, 9)]
    return Case(model, calls, [{0: torch.export.Dim("batch")}])


def loops(x):
    y = x.clone()
    y[1, 3], y[2, 36] = torch.nan, -torch.inf
    return (
        torch.where(x > 0, x.sqrt(), x.expm1()) + (x < 1) * x.T.contiguous().T.cos(),
        (y.amax(1), y.amin(0), y.clamp(-1, 1), torch.maximum(x, y), (x / 9 + 1).prod(1)),
        (x.softmax(1), x.log_softmax(0), x.var(1), x[:, ::2].abs().log1p(), x.sin().sum()),
        F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True),
        (x.float().exp().double().tanh().float(), x.exp() > 1),
    )


def factorizations(a, b):
    square = a[..., :77] + 12 * torch.eye(77, dtype=a.dtype).flip(0)
    positive = square @ square.mT
    return (
        torch.linalg.cholesky(positive),
        torch.linalg.cholesky(positive[0], upper=True),
        torch.cholesky_solve(b, torch.linalg.cholesky(positive)),
        torch.linalg.cholesky_ex(positive * (torch.arange(77) < 50)).info,
        torch.linalg.solve(square, b[..., :1]),
        torch.linalg.inv(square[1]),
        *torch.linalg.lu(a),
        *torch.linalg.lu(a[0].mT),
    )


CASES = {
    "float64_products": case(products, doubles(2, 3, 203, 131), doubles(2, 3, 131, 45)),
    "float64_layers": layers,
    "float64_loops": case(loops, doubles(21, 37)),
    "float64_factorizations": case(factorizations, doubles(2, 77, 101), doubles(2, 77, 19)),
    "float32_factorizations": case(
        factorizations, doubles(2, 77, 101).float(), doubles(2, 77, 19).float()
    ),
}
