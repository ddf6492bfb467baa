"""Random chains of views, arithmetic, reductions, layers and writes.

They put fusion, layout, in-place reuse and the arena into situations that nobody thought of. Every
value is a small integer, so results are exact whatever the order of summation.
"""

import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from conformance import Case

# Dimension 0 is the batch, which may be dynamic. It is left alone where its size would matter.


def bounded(x):
    return x.clamp(-9, 9)


def inner_dim(rng, x):
    return rng.randrange(1, x.dim())


def permute(rng, x, _):
    return x.permute(0, *rng.sample(range(1, x.dim()), x.dim() - 1))


def reshape(rng, x, _):
    count = x.shape[1:].numel()
    first = rng.choice([d for d in range(1, count + 1) if count % d == 0])
    second = rng.choice([d for d in range(1, count // first + 1) if count // first % d == 0])
    return x.reshape(x.shape[0], first, second, count // first // second)


def cut(rng, x):
    dim = inner_dim(rng, x)
    start = rng.randrange((x.shape[dim] + 1) // 2)
    return (slice(None),) * dim + (slice(start, None, rng.choice([1, 1, 2])),)


def take_part(rng, x, _):
    return x[cut(rng, x)]


def arithmetic(rng, x, pool):
    other = rng.choice([y for y in pool if y.shape[1:] == x.shape[1:]])
    operation = rng.choice([torch.add, torch.mul, torch.maximum, lambda a, b: a.where(a > b, -b)])
    return bounded(operation(x, other + 1))


def against_reduction(rng, x, _):
    dims = rng.sample(range(x.dim()), rng.choice([1, 1, 2]))
    return bounded(x - rng.choice([torch.sum, torch.amax])(x, dims, keepdim=True))


def join(rng, x, _):
    dim = inner_dim(rng, x)
    return torch.cat([x, -x.flip(dim), x.relu()][: rng.choice([2, 3])], dim)


def shift(rng, x, _):
    return rng.choice([lambda: F.pad(x, (1, 2, 0, 1)), lambda: x.roll(3, inner_dim(rng, x))])()


def write(rng, x, _):
    y = x.clone()
    part = cut(rng, x)
    old = y[part] * 2
    y[part] = bounded(y[part].flip(-1) + 1)
    y[part] -= old.sign()
    return bounded(y)


def scan(rng, x, _):
    return bounded(x.cumsum(inner_dim(rng, x)))


def through_integers(rng, x, _):
    return (
        x.to(rng.choice([torch.int64, torch.int8, torch.float16, torch.float64])) * 3 % 7
    ).float()


def pattern(x, *shape):
    """A weight that is computed from sizes alone, and so is known at compile time."""
    return (torch.arange(torch.Size(shape).numel(), dtype=x.dtype) * 7 % 3 - 1).view(shape)


def linear(rng, x, _):
    return bounded(F.linear(x, pattern(x, rng.choice([1, 5, 16, 20]), x.shape[-1])))


def product(_rng, x, _):
    return bounded(x @ x.transpose(-1, -2))


def convolve(rng, x, _):
    groups = rng.choice([1, x.shape[1]])
    weight = pattern(x, x.shape[1] if groups > 1 else 6, x.shape[1] // groups, 2, 3)
    return bounded(F.conv2d(x, weight, padding=1, groups=groups, stride=rng.choice([1, 2])))


def pool(_rng, x, _):
    return F.max_pool2d(x, 3, 2, 1)


STEPS = [permute, reshape, take_part, arithmetic, arithmetic, against_reduction, join, shift, write]
STEPS += [scan, through_integers, linear, product, convolve, pool]


class RandomPrograms(nn.Module):
    def __init__(self, seeds):
        super().__init__()
        self.seeds = seeds

    def forward(self, x):
        results = []
        for seed in self.seeds:
            rng, values = random.Random(seed), [x]
            while len(values) < 12:
                value = rng.choice(STEPS)(rng, rng.choice(values[-3:]), values)
                if value.shape[1:].numel() <= 4000:
                    values.append(value)
            results += [values[-1], values[-2], rng.choice(values)]
        return results


def programs(first_seed, is_dynamic):
    def make():
        batches = (3, 1, 4) if is_dynamic else (2,)
        calls = [(torch.randint(-4, 5, (n, 4, 6, 20)).float(),) for n in batches]
        dynamic = ({0: Dim.DYNAMIC},) if is_dynamic else None
        return Case(RandomPrograms(range(first_seed, first_seed + 10)), calls, dynamic, tolerance=0)

    return make


CASES = {"random_programs": programs(0, False), "dynamic_random_programs": programs(10, True)}
EXTENDED_CASES = {f"random_programs_{n}": programs(10 * n, n % 2 == 1) for n in range(2, 14)}
