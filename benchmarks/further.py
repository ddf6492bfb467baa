"""Ten models from fields that the other suites lack, to show what tuning on those carries over."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, rand, randint, randn

from .everyday import Net, mlp, residual
from .workloads import Workload

FURTHER: dict[str, Callable[[], Workload]] = {}


def workload(make: Callable[[], Workload]) -> Callable[[], Workload]:
    FURTHER[make.__name__] = make
    return make


@workload
def radiance_field() -> Workload:
    """Graphics: sines of positions, an MLP for each sample, and compositing along rays."""

    def run(m: Any, origins: Tensor, directions: Tensor) -> Tensor:
        depths = torch.linspace(0.5, 2.5, 48)
        points = origins[:, None] + directions[:, None] * depths[:, None]
        angles = (points[..., None] * 2.0 ** torch.arange(6)).flatten(2)
        raw = m.field(torch.cat([points, angles.sin(), angles.cos()], -1))
        opacity = 1 - torch.exp(-F.softplus(raw[..., 3]) / 24)
        light = torch.cumprod(F.pad(1 - opacity[:, :-1], (1, 0), value=1.0), 1)
        return ((opacity * light)[..., None] * raw[..., :3].sigmoid()).sum(1)

    return Net(run, field=mlp(39, 64, 64, 4)), (randn(1024, 3), randn(1024, 3))


@workload
def kalman_tracks() -> Workload:
    """Tracking: one step of thousands of filters, each with small matrices of its own."""

    def run(m: Any, state: Tensor, spread: Tensor, seen: Tensor) -> Tensor:
        state = state @ m.motion.T
        spread = m.motion @ spread @ m.motion.T + torch.eye(6)
        cross = spread @ m.sensor.T
        gain = cross @ torch.linalg.inv(m.sensor @ cross + torch.eye(3))
        state = state + (gain @ (seen - state @ m.sensor.T)[..., None])[..., 0]
        return torch.cat([state, (spread - gain @ cross.mT).flatten(1)], 1)

    root = randn(4000, 6, 6)
    model = Net(run, motion=torch.eye(6) + randn(6, 6) / 10, sensor=randn(3, 6))
    return model, (randn(4000, 6), root @ root.mT, randn(4000, 3))


@workload
def boosted_trees() -> Workload:
    """Tabular data: two hundred trees of depth six, walked by gathers."""

    def run(m: Any, x: Tensor) -> Tensor:
        roots = torch.arange(200) * 128
        node = torch.ones(len(x), 200, dtype=torch.long)
        for _ in range(6):
            goes_right = x.gather(1, m.features[roots + node]) > m.thresholds[roots + node]
            node = 2 * node + goes_right
        return m.thresholds[roots + node].sum(1)

    model = Net(run, thresholds=randn(200 * 128))
    model.register_buffer("features", randint(40, (200 * 128,)))
    return model, (randn(512, 40),)


@workload
def brain_waves() -> Workload:
    """EEG: long temporal filters, then depthwise ones across all electrodes."""
    return nn.Sequential(
        nn.Conv2d(1, 8, (1, 64), padding=(0, 32), bias=False),
        nn.BatchNorm2d(8),
        nn.Conv2d(8, 16, (32, 1), groups=8, bias=False),
        nn.ELU(),
        nn.AvgPool2d((1, 4)),
        nn.Conv2d(16, 16, (1, 16), padding=(0, 8), groups=16, bias=False),
        nn.Conv2d(16, 16, 1),
        nn.ELU(),
        nn.AvgPool2d((1, 8)),
        nn.Flatten(),
        nn.Linear(256, 4),
    ), (randn(4, 1, 32, 512),)


@workload
def selective_scan() -> Workload:
    """A state-space layer: a causal depthwise filter, and a recurrence written as a loop."""

    def run(m: Any, tokens: Tensor) -> Tensor:
        x, gate = m.widen(tokens).chunk(2, -1)
        x = F.silu(m.filter(x.mT)[..., : tokens.shape[1]].mT)
        rate, into, out = m.select(x).split([8, 16, 16], -1)
        step = F.softplus(m.step(rate))[..., None]
        decay, drive = (-step * m.decay.exp()).exp(), step * into[:, :, None] * x[..., None]
        state, outputs = torch.zeros(1, 256, 16), []
        for t in range(tokens.shape[1]):
            state = decay[:, t] * state + drive[:, t]
            outputs.append((state * out[:, t, None]).sum(-1))
        return m.narrow(torch.stack(outputs, 1) * F.silu(gate))

    return Net(
        run,
        widen=nn.Linear(128, 512),
        filter=nn.Conv1d(256, 256, 4, padding=3, groups=256),
        select=nn.Linear(256, 40),
        step=nn.Linear(8, 256),
        decay=randn(256, 16),
        narrow=nn.Linear(256, 128),
    ), (randn(1, 48, 128),)


@workload
def lattice_fluid() -> Workload:
    """Fluid dynamics: two steps of a lattice Boltzmann method, with rolls for streaming."""
    moves = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]

    def run(m: Any, f: Tensor) -> Tensor:
        for _ in range(2):
            density = f.sum(0)
            flow = torch.einsum("qd,qyx->dyx", m.moves, f) / density
            along = 3 * torch.einsum("qd,dyx->qyx", m.moves, flow)
            rest = m.shares * density * (1 + along + along**2 / 2 - 1.5 * flow.square().sum(0))
            f = f + 1.2 * (rest - f)
            f = torch.stack(
                [plane.roll(move, (0, 1)) for plane, move in zip(f, moves, strict=True)]
            )
        return f

    shares = torch.tensor([4 / 9 / 4 ** (abs(y) + abs(x)) for y, x in moves])[:, None, None]
    model = Net(run, moves=torch.tensor(moves).float(), shares=shares)
    return model, (shares * (1 + rand(9, 256, 256) / 10),)


@workload
def viterbi() -> Workload:
    """Sequence labelling: the best path through a conditional random field."""

    def run(m: Any, emissions: Tensor) -> Tensor:
        score, back = emissions[:, 0], []
        for t in range(1, emissions.shape[1]):
            best, source = (score[:, :, None] + m.transitions).max(1)
            score = best + emissions[:, t]
            back.append(source)
        path = [score.argmax(1, keepdim=True)]
        for source in reversed(back):
            path.append(source.gather(1, path[-1]))
        return torch.cat(path[::-1], 1)

    return Net(run, transitions=randn(24, 24)), (randn(32, 40, 24),)


@workload
def residue_pairs() -> Workload:
    """Protein structure: the triangular update of a map of pairs."""

    def run(m: Any, pairs: Tensor) -> Tensor:
        x = m.norm(pairs)
        left, right = (m.project(x) * m.gates(x).sigmoid()).chunk(2, -1)
        mixed = m.mixed_norm(torch.einsum("ikc,jkc->ijc", left, right))
        return pairs + m.out(mixed) * m.out_gate(x).sigmoid()

    return Net(
        run,
        norm=nn.LayerNorm(32),
        project=nn.Linear(32, 64),
        gates=nn.Linear(32, 64),
        mixed_norm=nn.LayerNorm(32),
        out=nn.Linear(32, 32),
        out_gate=nn.Linear(32, 32),
    ), (randn(128, 128, 32),)


@workload
def option_paths() -> Workload:
    """Finance: Monte Carlo prices of path-dependent options, from given draws."""

    def run(m: Any, draws: Tensor) -> Tensor:
        prices = 100 * (0.0002 + 0.015 * draws).cumsum(1).exp()
        is_alive = (prices.amax(1) < 130).float()
        payoffs = torch.stack([prices.mean(1), prices[:, -1] * is_alive], 1)
        return (payoffs[..., None] - m.strikes).clamp(min=0).mean(0)

    return Net(run, strikes=torch.linspace(80, 120, 16)), (randn(8192, 128),)


@workload
def genome_motifs() -> Workload:
    """Genomics: one-hot bases, wide filters, pooling and dilated convolutions."""
    body = nn.Sequential(
        nn.Conv1d(4, 96, 19, padding=9),
        nn.GELU(),
        nn.MaxPool1d(4),
        *(residual(nn.Conv1d(96, 96, 3, padding=d, dilation=d), nn.GELU()) for d in (1, 2, 4, 8)),
        nn.Conv1d(96, 2, 25, padding=12),
        nn.Softplus(),
    )
    model = Net(lambda m, bases: m.body(F.one_hot(bases, 4).float().mT), body=body)
    return model, (randint(4, (2, 4096)),)


def build(name: str) -> Workload:
    torch.manual_seed(0)
    model, inputs = FURTHER[name]()
    return model.eval(), inputs
