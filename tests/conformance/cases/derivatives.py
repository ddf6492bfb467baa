"""Backward passes as make_fx records them, and forward derivatives as jvp leaves them."""

import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

from conformance import Case, Function, case

BATCH = 11  # Tracing would take any size that equals it for the same.
LOSES_TANGENTS = "it can lose tangents, and leave functorch in a state that breaks later exports"
INFINITE = torch.tensor([torch.inf, 1, 2])


def at_any_batch(module, *shapes, dtype=torch.float32):
    calls = [tuple(randn(n, *shape, dtype=dtype) for shape in shapes) for n in (BATCH, 7, 1)]
    return Case(module, calls, tuple({0: Dim.DYNAMIC} for _ in shapes))


def recorded(function, *shapes, dtype=torch.float32, is_fixed=False):
    def with_autograd(x):
        with torch.enable_grad():
            return function(x.detach().requires_grad_())

    example = randn(BATCH, *shapes[0], dtype=dtype)
    mode = "real" if is_fixed else "symbolic"
    traced = make_fx(with_autograd, tracing_mode=mode, _allow_non_fake_inputs=True)(example)
    return Case(traced, [(example,)]) if is_fixed else at_any_batch(traced, *shapes, dtype=dtype)


def slope(y, x, **settings):
    return torch.autograd.grad(y.sin().sum(), x, **settings)


def gradients(make_layers, *shape, **settings):
    """Of each layer by itself, for its input and for its parameters."""

    def make():
        layers = make_layers()

        def run(x):
            results = []
            for layer in layers:
                is_module = isinstance(layer, nn.Module)
                own = (
                    dict(layer.eval().requires_grad_(False).named_parameters()) if is_module else {}
                )
                own = {name: (p * 1.5).requires_grad_() for name, p in own.items()}
                y = torch.func.functional_call(layer, own, x) if is_module else layer(x)
                results += slope(y, [x, *own.values()])
            return results

        return recorded(run, shape, **settings)

    return make


def activations():
    return [
        *(F.relu, F.relu6, F.silu, F.mish, F.selu, F.celu, F.gelu, F.glu, F.softplus, F.logsigmoid),
        *(F.hardtanh, F.hardsigmoid, F.hardswish, F.hardshrink, F.softshrink, F.leaky_relu),
        *(torch.tanh, torch.sigmoid, nn.PReLU(), nn.GELU("tanh"), nn.Softmax(1), nn.LogSoftmax(0)),
        lambda x: F.elu(x * 4, 0.7, inplace=True),
        lambda x: F.hardswish(x * 4),
        lambda x: (x / 2).logit(0.1),
    ]


def losses():
    def labels(x):
        return x.detach().argmin(1)

    return [
        *(
            lambda x, f=f: f(x, x.detach().cos())
            for f in (F.mse_loss, F.smooth_l1_loss, F.huber_loss)
        ),
        lambda x: F.soft_margin_loss(x, x.detach().flip(1).sign(), reduction="none"),
        lambda x: F.binary_cross_entropy(x.sigmoid(), x.detach().cos().abs(), reduction="sum"),
        lambda x: F.cross_entropy(x, labels(x), torch.arange(1.0, 7), ignore_index=9),
        lambda x: F.nll_loss(x, labels(x), ignore_index=2, reduction="none"),
    ]


def norms():
    trained = nn.BatchNorm2d(6)
    trained(randn(5, 6, 3, 4) * 2 + 1)
    return [
        *(nn.LayerNorm([3, 4]), nn.GroupNorm(2, 6), trained, nn.RMSNorm(4)),
        *(nn.LayerNorm(4, elementwise_affine=False), nn.InstanceNorm2d(6, affine=True)),
    ]


def indexing():
    def embedded(x):
        picks = (x.detach()[0, :5].abs() * 3).long().clamp(max=5)
        return F.embedding(picks, x.T, padding_idx=1, scale_grad_by_freq=True)

    return [
        *(lambda x: x[:, 2], lambda x: x[:, -1], lambda x: x[:, 1::2], lambda x: x[:, [0, 3, 3]]),
        *(lambda x: x.unfold(1, 3, 2), lambda x: x.view(-1, 2, 3).diagonal(1, 1, 2), embedded),
        *(
            lambda x: x.gather(1, x.argsort(1)[:, :4] // 2),
            lambda x: x.amax(1),
            lambda x: x.cumsum(1),
        ),
        *(lambda x: x.topk(2).values, lambda x: x.norm(dim=1), lambda x: x.var(1)),
    ]


def bags():
    indices, offsets = torch.tensor([0, 5, 5, 2, 1, 3]), torch.tensor([0, 3, 3])

    def pooled(x, mode, weights=None):
        return F.embedding_bag(
            indices, x.T, offsets, mode=mode, per_sample_weights=weights, padding_idx=2
        )

    return [
        *(lambda x, m=m: pooled(x, m) for m in ("sum", "mean", "max")),
        lambda x: pooled(x, "sum", x[0]),
    ]


def geometry():
    def square(x):
        return x + 4 * torch.eye(3)

    return [
        *(lambda x, p=p: torch.cdist(x, x.cos(), p) for p in (1, 2, 3, torch.inf)),
        *(lambda x: F.pdist(x[0]), lambda x: torch._weight_norm(x, x[:, :1, :1] * 2, 0)),
        *(
            torch.linalg.det,
            lambda x: x.mT.slogdet()[1],
            lambda x: torch.linalg.solve(square(x), x),
        ),
        lambda x: x.masked_scatter(x > 0, x * 2),
    ]


def pooling():
    return [
        *(nn.MaxPool2d(3, 2, 1), nn.AdaptiveMaxPool2d((3, 4)), nn.AdaptiveAvgPool2d((4, 3))),
        *(nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), nn.AvgPool2d(2, 3)),
        *(lambda x, f=f: f(x[:, None]) for f in (nn.MaxPool3d(2), nn.AvgPool3d(2, 1, 1))),
        *(nn.ReflectionPad2d((1, 2, 3, 0)), nn.ReplicationPad2d((2, 1, 0, 3))),
    ]


def resizing():
    def sampled(x, mode, outside):
        grid = x[:, :2].permute(0, 2, 3, 1)
        return F.grid_sample(x, grid, mode, outside, align_corners=outside == "border")

    return [
        *(
            nn.Upsample((11, 5), mode=m)
            for m in ("nearest", "nearest-exact", "bilinear", "bicubic")
        ),
        nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        lambda x: F.interpolate(x[:, 0], scale_factor=1.7, mode="linear"),
        *(lambda x, o=o: sampled(x, "bilinear", o) for o in ("zeros", "border", "reflection")),
        lambda x: sampled(x, "bicubic", "reflection"),
    ]


def convolutions():
    def flat(x):
        return x.flatten(2)

    line = nn.Conv1d(4, 5, 4, 3).requires_grad_(False)
    return [
        *(nn.Conv2d(4, 6, 3, padding=1), nn.Conv2d(4, 6, (3, 2), (2, 3), 1, groups=2)),
        *(nn.Conv2d(4, 4, 3, 1, 3, 2, groups=4), nn.Conv2d(4, 3, 1, padding=1, bias=False)),
        *(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), lambda x: line(flat(x))),
    ]


def attention():
    attend = F.scaled_dot_product_attention
    return [
        lambda x: attend(x, x.cos(), x.flip(2), is_causal=True),
        lambda x: attend(
            x, x[:, :2] * 2, x[:, 2:], torch.ones(5, 5).triu(), scale=0.3, enable_gqa=True
        ),
    ]


def physics_informed():
    """The residual of a differential equation of second order."""
    net = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.SiLU(), nn.LayerNorm(16))
    net = nn.Sequential(*net, nn.GELU(), nn.Linear(16, 1)).double().requires_grad_(False)

    def residual(x):
        (first,) = slope(net(x), x, create_graph=True)
        return first[:, 1] - torch.autograd.grad(first[:, 0].sum(), x)[0][:, 0]

    return recorded(residual, (2,), dtype=torch.float64)


def pushed(function, x):
    return torch.func.jvp(function, (x,), (x.cos(),))


class Pushed(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return pushed(self.layers, x)


def written_through_views(x):
    y = x.new_zeros(x.shape[0], 4)
    y[:, 1:] = x.square()
    y[:, 2].mul_(x[:, 0]).sigmoid_()
    return y.relu_() + x.detach().sum(1, keepdim=True)


def forward_derivatives(x):
    def second(y):
        return pushed(lambda z: z.sin() * z, y)[1]

    return (
        *(pushed(torch.tanh, x), pushed(second, x), pushed(written_through_views, x)),
        pushed(lambda y: (y + INFINITE) * 2, x)[1],
    )


CASES = {
    "activations": gradients(activations, 6),
    "losses": gradients(losses, 6),
    "norms": gradients(norms, 6, 3, 4),
    "indexing": gradients(indexing, 6),
    "bags": gradients(bags, 6, is_fixed=True),
    "geometry": gradients(geometry, 3, 3, is_fixed=True),
    "pooling": gradients(pooling, 2, 7, 8),
    "resizing": gradients(resizing, 3, 7, 8),
    "antialiased": case(  # PyTorch records this one only at fixed sizes.
        lambda g: torch.ops.aten._upsample_bicubic2d_aa_backward(g, [3, 12], [2, 3, 17, 8], False),
        randn(2, 3, 3, 12),
    ),
    "convolutions": gradients(convolutions, 4, 7, 9),
    "attention": gradients(attention, 4, 5, 8),
    "physics_informed": physics_informed,
    "forward_derivatives": lambda: Case(
        Function(forward_derivatives), [(randn(4, 3),)], changed_by_decomposing=LOSES_TANGENTS
    ),
    "forward_through_layers": lambda: Case(
        Pushed(*(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 8))),
        [(randn(3, 2, 8, 8),)],
        changed_by_decomposing=LOSES_TANGENTS,
    ),
}
