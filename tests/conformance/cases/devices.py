"""Programs that reach the kernels which only a GPU has, at sizes past their tiles."""

import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.export import Dim

from conformance import Case, Function, case

ANY = Dim.DYNAMIC


def products(x, weight, bias, deep, odd):
    return (
        F.gelu(F.linear(x, weight, bias)),
        F.linear(x, weight[:37], bias[:37]).t().contiguous(),
        F.linear(x, weight, bias) + F.linear(x * 2, weight),
        F.linear(deep, deep[:20]),  # Several blocks share its terms.
        F.linear(odd, odd[:9]).relu(),
    )


def product_operands(rows, dtype=torch.float32):
    shapes = (rows, 72), (100, 72), (100,), (24, 1504), (35, 19)
    return tuple(torch.randn(shape).to(dtype) for shape in shapes)


def extreme_products():
    x, weight = torch.randn(20, 40), torch.randn(36, 40)
    x[1, 3], x[2, 5], x[3, 7], x[4] = torch.inf, -torch.inf, torch.nan, 1e-30 * x[4]
    weight[0, 3], weight[1, 3] = 1.0, 0.0
    masks = torch.where(torch.rand(8, 40) < 0.5, torch.finfo().min, 0.0)
    long = torch.rand(4, 60_000) + 1

    def run(x, weight, masks, long):
        picked = F.linear(masks, torch.eye(40))
        return F.linear(x, weight), F.linear(x[4:6], weight)[0], picked, F.linear(long, long)

    return Case(Function(run), [(x, weight, masks, long)], tolerance=5e-6)


class Windows(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 7, stride=2, padding=3)
        self.block = nn.Conv2d(16, 16, 3, padding=1)
        self.grouped = nn.Conv2d(16, 72, 3, padding=2, dilation=2, groups=2)
        self.depthwise = nn.Conv2d(72, 72, 5, padding=2, groups=72)
        self.volume = nn.Conv3d(8, 5, (2, 3, 1), padding=(1, 0, 1))
        self.wide = nn.Conv1d(16, 8, 40, padding=20)  # It has too many taps for the tiles.

    def forward(self, x):
        x = self.stem(x).relu()
        x = (self.block(x) + x).relu()
        volume = x.unflatten(1, (8, 2))
        filtered = self.depthwise(F.silu(self.grouped(x)))
        return filtered, self.volume(volume), self.wide(x.flatten(2)).tanh()


def attention(q, k, keep, bias, position):
    cached = torch.arange(k.shape[2]) <= position + torch.arange(3)[:, None]
    scores = q[:, :2] @ k.mT / 6
    return (
        F.scaled_dot_product_attention(q, k, k, enable_gqa=True),
        F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(q, k, k, attn_mask=keep, enable_gqa=True),
        F.scaled_dot_product_attention(q, k, k[..., :24], attn_mask=bias, enable_gqa=True),
        F.scaled_dot_product_attention(q[:, :, :3], k, k, attn_mask=cached, enable_gqa=True),
        scores[:, :, :3].masked_fill(~cached, -torch.inf).softmax(-1) @ k,
        (scores[:, :, 3:6] + torch.where(cached, 0.0, torch.finfo().min)).to(k.dtype).softmax(-1)
        @ k,
    )


def attention_operands(queries, keys, position, dtype=torch.float32):
    keep = torch.rand(queries, keys) < 0.7
    keep[1] = False
    q, k, bias = (
        torch.randn(1, 4, queries, 40),
        torch.randn(1, 2, keys, 40),
        torch.randn(keep.shape),
    )
    return q.to(dtype), k.to(dtype), keep, bias.to(dtype), torch.tensor(position)


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(5, 19, bidirectional=True), nn.GRU(38, 33)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])


def constant_matrices(ones):
    """Their reflections shrink until they underflow."""
    bases = [torch.linalg.eigh(ones[:size, :size]).eigenvectors for size in (19, 40, 150)]
    bases += [torch.linalg.svd(ones[:size, :size])[side] for size in (19, 40) for side in (0, 2)]
    return [basis.mT @ basis for basis in bases]


def best_keys(x, ties):
    return (
        *x.topk(5),
        *ties.topk(7),
        *ties.topk(65),
        *ties.double().topk(70),
        *ties.topk(300, largest=False),
        *ties[:, :90].topk(6, sorted=False),
        *ties[0].topk(1100),
        *ties.sort(stable=True),
        *x[:, :700].double().sort(descending=True),
    )


def factorizations(a, b, pairs):
    waves = torch.view_as_complex(pairs)
    positive = a @ a.mT + len(b) * torch.eye(len(b))
    q, r = torch.linalg.qr(a[..., :40])
    values, vectors = torch.linalg.eigh(positive)
    u, s, vh = torch.linalg.svd(a[..., :40], full_matrices=False)
    return (
        *torch.linalg.lu_factor(a),
        torch.linalg.solve(positive, b),
        torch.linalg.cholesky(positive),
        q,
        r,
        values,
        vectors * values[:, None] @ vectors.mT,
        u * s[:, None] @ vh,
        torch.linalg.svdvals(waves),
        torch.view_as_real(torch.linalg.inv(waves)),
        torch.view_as_real(torch.linalg.matrix_exp(waves)),
        torch.linalg.matrix_exp((a[0, :9, :9] - a[0, :9, :9].mT) * 3e3),
    )


def transforms(x):
    spectrum = torch.fft.rfft(x)
    waves = torch.fft.fft(x, dim=0) / 4
    return torch.fft.irfft(spectrum * 1j), torch.fft.ihfft(x), spectrum.sqrt(), waves.asinh().tanh()


def crowded_boxes(count):
    corners = torch.rand(count, 2) * 100
    return torch.cat([corners, corners + 3 + torch.rand(count, 2) * 9], 1), torch.rand(count)


def byte_products():
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in [(20, 48), (48, 12)])
    return Case(Function(lambda a, b: torch._int_mm(a, b)), [(a, b)])


def byte_weights():
    layers = nn.Sequential(nn.Linear(64, 40), nn.ReLU())
    levels = torch.randint(-127, 128, (40, 64))
    levels[:, 0] = 127
    layers[0].weight.data = levels / 512  # Which bytes hold exactly.
    x = torch.randn(9, 64)
    x[2] = 0
    return Case(layers, [(x,)], tolerance=2e-2, options=("--precision", "int8"))


class Residual(nn.Module):
    """Large enough in 16 bits for cuDNN's graphs."""

    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Conv2d(128, 128, 3, padding=1) for _ in range(2))
        self.third = nn.Conv2d(128, 128, 3, padding=1)

    def forward(self, x):
        x = self.first(x).relu()
        return self.third((self.second(x) + x).relu())


def large_convolutions():
    x = torch.randn(2, 128, 44, 44).half()
    x[1, 5, 20, 20] = torch.nan
    return Case(Residual().half(), [(x,)], tolerance=torch.finfo(torch.half).eps)


def large_attention():
    def run(q, k):
        attend = F.scaled_dot_product_attention
        return attend(q, k, k, enable_gqa=True), attend(q, q, q * 2, is_causal=True)

    inputs = torch.randn(1, 4, 1000, 64).bfloat16(), torch.randn(1, 2, 1000, 64).bfloat16()
    return Case(Function(run), [inputs], tolerance=torch.finfo(torch.bfloat16).eps)


def casts_beside_products(a, b, r):
    return (a @ b).bfloat16().float() + r, (a * 2) @ b + r.bfloat16().float()


def whole_operands(*shapes):
    """Their products are exact, so that no order of sums can change how they round."""
    return [torch.randint(-30, 30, shape).float() for shape in shapes]


def scaled_large_products():
    """Only once they are scaled do the sums fit float16."""
    q, k = (torch.randn(2, 2, 8, 64) + 40).half()
    model = Function(lambda q, k: torch.baddbmm(q[..., :8], q, k.mT, beta=0, alpha=1 / 64))
    return Case(model, [(q.clone(), k.clone())], tolerance=torch.finfo(torch.half).eps)


def totals_of_any_length():
    calls = [(torch.randn(length),) for length in (8, 3000, 2)]
    model = Function(lambda x: (x.sum(), x.argmax(), x.softmax(0), x[x > 0].cumsum(0)))
    return Case(model, calls, dynamic=({0: ANY},))


def hopeless_query():
    """Its scores are all minus infinity, with no mask."""
    q, k = torch.randn(1, 2, 8, 16), torch.rand(1, 2, 12, 16) + 0.1
    q[0, 1, 3, 0] = -torch.inf
    return Case(Function(lambda q, k: (q @ k.mT).softmax(-1) @ k), [(q, k)])


def bases_of_nothing():
    def run(a):
        left, right = torch.linalg.svd(a).U, torch.linalg.svd(a.mT).Vh
        return left.mT @ left, right @ right.mT

    calls = [(torch.randn(2, 5, columns),) for columns in (3, 0)]
    return Case(Function(run), calls, dynamic=({2: Dim("columns", min=0, max=4)},))


def sorts_of_any_length():
    calls = [(torch.randn(2, length),) for length in (100, 2000, 100)]
    return Case(Function(lambda x: tuple(x.sort())), calls, dynamic=({1: ANY},))


CASES = {}

EXTENDED_CASES = {
    "tiled_products": case(products, *product_operands(70)),
    "tiled_products_of_any_rows": lambda: Case(
        Function(products),
        [product_operands(rows) for rows in (5, 1, 131)],
        dynamic=({0: Dim("rows")}, None, None, None, None),
    ),
    "tiled_float16_products": case(
        products, *product_operands(70, torch.half), tolerance=torch.finfo(torch.half).eps
    ),
    "extreme_products": extreme_products,
    "tiled_convolutions": lambda: Case(Windows(), [(torch.randn(2, 3, 19, 14),)]),
    "tiled_bfloat16_convolutions": lambda: Case(
        Windows().bfloat16(),
        [(torch.randn(2, 3, 19, 14).bfloat16(),)],
        tolerance=torch.finfo(torch.bfloat16).eps,
    ),
    "attention_masks": lambda: Case(
        Function(attention),
        [attention_operands(*sizes) for sizes in [(70, 75, 40), (9, 290, 200), (9, 290, -2)]],
        dynamic=({2: ANY}, {2: ANY}, {0: ANY, 1: ANY}, {0: ANY, 1: ANY}, None),
    ),
    "float16_attention": case(
        attention,
        *attention_operands(20, 140, 70, torch.half),
        tolerance=torch.finfo(torch.half).eps,
    ),
    "recurrent_outputs": lambda: Case(Sequences(), [(torch.randn(6, 3, 5),)]),
    "best_keys": case(best_keys, torch.randn(2, 9000), torch.randn(2, 5000).mul(20).round()),
    "factorizations": case(
        factorizations,
        torch.randn(2, 70, 70).double(),
        torch.randn(70, 3).double(),
        torch.randn(3, 5, 5, 2).double(),
    ),
    "casts_beside_products": case(
        casts_beside_products, *whole_operands((8, 16), (16, 8)), torch.randn(8, 8) * 300
    ),
    "scaled_large_products": scaled_large_products,
    "totals_of_any_length": totals_of_any_length,
    "hopeless_query": hopeless_query,
    "bases_of_nothing": bases_of_nothing,
    "sorts_of_any_length": sorts_of_any_length,
    "constant_matrices": case(
        lambda x: constant_matrices(x) + constant_matrices(x.double()), torch.ones(150, 150)
    ),
    "transforms": case(transforms, torch.randn(6, 22)),
    "suppression": case(lambda *x: torchvision.ops.nms(*x, 0.3), *crowded_boxes(1300)),
    "byte_products": byte_products,
    "byte_weights": byte_weights,
    "large_float16_convolutions": large_convolutions,
    "large_bfloat16_attention": large_attention,
}
