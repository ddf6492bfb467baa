"""Pointwise operators, factories and reductions, at the corners that op_db does not reach."""

import torch
import torch.nn.functional as F
from torch import randn, special, tensor
from torch.export import Dim

from conformance import Case, Function, case

NAN, INF = float("nan"), float("inf")
ODD_VALUES = tensor([NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 7.0, -20.0])


def odd_values_alone(x):
    functions = (
        *(torch.sign, torch.signbit, torch.round, torch.frac, torch.rsqrt, torch.sinc),
        *(torch.nan_to_num, torch.isfinite, torch.isneginf, torch.angle, torch.logit),
        *(F.elu, F.silu, F.softplus, F.logsigmoid, F.hardswish, F.hardsigmoid, F.leaky_relu),
        *(F.hardshrink, F.softshrink, F.relu6, special.entr),
    )
    return [f(x) for f in functions], x**0, x**-1, x**0.5, x**1.5, F.threshold(x, 0.5, 9)


def odd_values_in_pairs(a, b):
    functions = (
        *(torch.fmax, torch.fmin, torch.maximum, torch.logaddexp, torch.logaddexp2, torch.xlogy),
        *(torch.remainder, torch.fmod, torch.floor_divide, torch.atan2, torch.pow),
        *(torch.ne, torch.ge, torch.isclose, torch.logical_xor, torch.heaviside),
    )
    return [f(a, b) for f in functions], a.clamp(b, -b), a.div(b, rounding_mode="trunc")


def odd_values_reduced(x):
    return (
        *(*x.max(1), *x.min(0), x.argmax(), *x.cummax(1), *x.cummin(1), x.logsumexp(1)),
        *(x.logcumsumexp(1), x.nansum(1), x.nanmean(1), x.any(1), x.count_nonzero(1)),
        [torch.linalg.vector_norm(x, order, 1) for order in (0, 1, INF, -INF, -1)],
    )


def promotion(flags, small, unsigned, half, single):
    return (
        *(flags + flags, flags + 1, flags * 2.5, flags.cumsum(0), small + unsigned, small * 100),
        *(small.abs(), small**2, small**unsigned, small / 2, small // -3, small % -3, small.sum()),
        *(small << small, small >> small, unsigned - 7, unsigned < 3.5, small.clamp(-0.5, 0.5)),
        *(half + single, half == 0.1, half * small, small + single, torch.where(flags, small, 0.5)),
        *(
            half - 1e5 + 1e5,
            small == 131,
            small.clone().add_(unsigned),
            half.clone().mul_(single[None]),
            small.gcd(unsigned),
        ),
    )


def half_precision(x):
    rounded = (x.float() * 1.001).to(x.dtype).float()
    return (
        *(F.gelu(x), x.sum(1), x.mean(0), x.var(1), x.cumsum(1), x.argmax(1), x.norm(dim=1)),
        *(rounded, x * 0.1 > 0.05, (x / 0).nan_to_num(), x.view(torch.int16), x.view(torch.uint8)),
        *(x.view(torch.float32).view(x.dtype), torch.full_like(x, 0.1).float()),
    )


def complex_numbers(pairs, phase):
    z, turn = torch.view_as_complex(pairs), torch.polar(torch.ones_like(phase), phase)
    functions = (
        *(torch.abs, torch.angle, torch.sgn, torch.exp, torch.log1p, torch.expm1, torch.sqrt),
        *(torch.tanh, torch.asin, torch.sigmoid, torch.log2, torch.reciprocal, torch.isfinite),
        *(torch.sum, torch.var, torch.linalg.norm, torch.conj_physical, torch.real, torch.imag),
    )
    return (
        [f(z) for f in functions],
        *(torch.view_as_real(z * turn), z / turn, z**turn, z**2, z * 2j + phase, z.cumprod(1)),
        *(z == z.conj(), z.view(torch.float32), z.view(torch.int64), z.logsumexp(0)),
        torch.vdot(z[0], z[1]),
    )


def dynamic_sizes(x, labels):
    rows, columns = x.shape
    return (
        *(x * rows, x / columns, x * columns**-0.5, torch.arange(1, rows * 2, 3), x.triu(1)),
        *(torch.full((rows,), columns), torch.eye(rows, columns), x.mean(), x.std(1), *x.max(0)),
        *(x.argmin(), x.cumsum(1), x.diff(n=2, dim=0, prepend=x[:1]), x.logsumexp(1)),
        *(torch.linalg.norm(x, dim=1), torch.cdist(x, x * 2, p=1), F.cosine_similarity(x, x[:1])),
        *(F.cross_entropy(x, labels, label_smoothing=0.1), F.mse_loss(x, x.flip(0))),
        *(F.normalize(x), F.glu(torch.cat([x, x], 1)), F.prelu(x, x[0]), torch.isclose(x, x.abs())),
    )


def special_functions(x):
    unit, positive = x.sigmoid(), x.abs()
    functions = (
        *(special.digamma, special.log_ndtr, special.i0e, special.i1e),
        *(special.scaled_modified_bessel_k0, special.scaled_modified_bessel_k1),
    )
    return (
        [f(x) for f in functions],
        *(special.erfcx(positive), special.ndtri(unit), special.erfinv(unit * 2 - 1)),
        *(
            special.airy_ai(x.float()),
            special.polygamma(2, x),
            special.zeta(positive + 1, unit + 1),
        ),
        *(
            special.gammainc(positive[:, None].float(), positive.float()),
            special.legendre_polynomial_p(unit, 7),
        ),
    )


def fake_quantization(x, scales, zero_points):
    return (
        torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
        torch.fake_quantize_per_channel_affine(x, scales, zero_points, 1, 0, 15),
    )


def random_statistics(x, weights):
    """Properties that any generator with the right distributions has, by a wide margin."""

    def moments(samples, mean, deviation):
        values = samples.float()
        errors = torch.stack([values.mean() - mean, values.std() - deviation])
        return errors.abs() < 0.04 * deviation

    size = x.shape[0]
    first, second = torch.rand_like(x), torch.rand_like(x)
    order, rows = torch.randperm(size), weights.expand(size, -1)
    distinct = torch.multinomial(rows, 3)
    return (
        *(moments(first, 0.5, 12**-0.5), moments(first - second, 0, 6**-0.5)),
        *(moments(first.diff(), 0, 6**-0.5), torch.rand_like(x, dtype=torch.bfloat16).max() < 1),
        *(moments(torch.randn(size), 0, 1), moments(torch.normal(x * 3, 2), 3, 2)),
        *(
            moments(torch.randint(-2, 3, (size,)), 0, 2**0.5),
            moments((x / 5).bernoulli(), 0.2, 0.4),
        ),
        *(
            moments(x.clone().exponential_(2), 0.5, 0.5),
            moments(x.clone().geometric_(0.5), 2, 2**0.5),
        ),
        *(
            moments(F.dropout(x, 0.2), 1, 0.5),
            moments(F.alpha_dropout(torch.randn(size), 0.2, True), 0, 1),
        ),
        *(order.sort()[0], moments(order - torch.arange(size), 0, size * 6**-0.5)),
        *(moments(torch.multinomial(weights, size, True), 2, 1.5**0.5), distinct.sort()[0]),
        moments(distinct[:, 0], 2, 1.5**0.5),
    )


CASES = {
    "odd_values": case(
        lambda x, rows: (
            odd_values_alone(x),
            odd_values_in_pairs(x[:, None], x),
            odd_values_reduced(rows),
        ),
        ODD_VALUES,
        tensor([[1, NAN, 3, NAN], [-INF, -INF, -INF, -INF], [2, INF, 0, INF], [5, 1, 5, 1]]),
    ),
    "promotion": case(
        promotion,
        tensor([True, False, True, False, True]),
        tensor([-128, -7, 0, 3, 127], dtype=torch.int8),
        tensor([0, 1, 2, 5, 255], dtype=torch.uint8),
        tensor([0.1, -2, 0.3, 100, 5], dtype=torch.float16),
        tensor(1.5),
    ),
    "half_precision": case(
        lambda a, b: (half_precision(a), half_precision(b)),
        randn(3, 38).half(),
        randn(3, 38).bfloat16(),
        tolerance=1e-3,
    ),
    "complex_numbers": case(complex_numbers, randn(3, 5, 2), randn(5)),
    "dynamic_sizes": lambda: Case(
        Function(dynamic_sizes),
        calls=[(randn(n, m), torch.arange(n) % m) for n, m in ((5, 7), (19, 37))],
        dynamic=({0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}),
        refused=(randn(5, 7), torch.full((5,), 7)),
    ),
    "special_functions": case(special_functions, torch.linspace(-11.3, 24.1, 60).double()),
    "fake_quantization": case(
        fake_quantization, randn(4, 3, 5), tensor([0.1, 0.2, 0.05]), tensor([0, 8, 3]).int()
    ),
    "random_statistics": case(random_statistics, torch.ones(50_000), tensor([1.0, 0, 1, 2])),
}
