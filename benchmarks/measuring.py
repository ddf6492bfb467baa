"""Checks the contenders' outputs on one model, then times them in turns."""

import contextlib
import os
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from .artifacts import NotRun
from .contenders import Contender
from .models import Model
from .timing import on_one_cpu, wait_until_idle

# Of the largest expected magnitude, as for the image models of the conformance tests.
TOLERANCE = 1e-3
# Which no runtime meets that computes a float64 model in float32.
FLOAT64_TOLERANCE = 1e-9
# How far behind a peer may be after one turn: twice the noise seen on a shared virtual machine.
FIRST_MARGIN = 0.5

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass
class Result:
    model: str
    threads: int
    contender: str
    rounds_us: list[float] = field(default_factory=list)  # The median of each round.
    error: float | None = None  # The difference from eager, in the suite's measure.
    failure: str | None = None
    not_run: str | None = None  # Why it was left out.

    @property
    def is_peer(self) -> bool:
        return not self.contender.startswith("ingot")

    @property
    def median_us(self) -> float | None:
        return statistics.median(self.rounds_us) if self.rounds_us and not self.failure else None


def _error(got: Tensor, want: Tensor) -> Tensor:
    """For labels, which a near tie may turn either way, the share that differ."""
    if not want.is_floating_point():
        return (got != want).float().mean()
    return (got - want).abs().max() / want.abs().max()


def relative_error(got: list[Tensor], want: list[Tensor]) -> float:
    if [(x.shape, x.dtype) for x in got] != [(x.shape, x.dtype) for x in want]:
        raise ValueError("its outputs differ from eager's in number, shape or type")
    return float(torch.stack([_error(x, y) for x, y in zip(got, want, strict=True)]).max())


def measure(
    model: AnyModel,
    threads: int,
    contenders: Mapping[str, Callable[[AnyModel, int], Contender]],
    rounds: int,
    seconds: float,
    tolerance: float = TOLERANCE,
    error: Callable[[list[Tensor], list[Tensor]], float] = relative_error,
) -> list[Result]:
    """With no rounds, this only sets the contenders up and checks them, which fills the caches."""
    torch.set_num_threads(threads)
    results = [Result(model.name, threads, name) for name in contenders]
    with contextlib.ExitStack() as open_contenders:
        # All are set up before any is checked, so that Ingot builds while the peers load.
        ready: list[tuple[Result, Contender]] = []
        for result in results:
            with _recording_failure(result):
                contender = contenders[result.contender](model, threads)
                open_contenders.callback(contender.close)
                ready.append((result, contender))
        if threads == 1:
            open_contenders.enter_context(on_one_cpu())
        for result, contender in ready:
            with _recording_failure(result):
                result.error = error(contender.outputs(), model.expected)
                if not result.error <= tolerance:
                    raise ValueError(f"its output differs from eager's by {result.error:.1e}")
        if rounds and threads > 1:
            os.sync()  # Or writing weights back to the disk would take a core from some turn.
        for _ in range(rounds):
            ready = [pair for pair in ready if deserves_turn(pair[0], results)]
            for result, contender in ready:
                with _recording_failure(result):
                    if threads > 1:
                        wait_until_idle()
                    result.rounds_us.append(contender.median_us(seconds))
            ready = ready[1:] + ready[:1]  # Nobody is always first.
    return results


def deserves_turn(result: Result, row: list[Result]) -> bool:
    """A peer drops out when even its best turn is plainly behind another peer's median."""
    if result.failure:
        return False
    if not (result.is_peer and result.rounds_us):
        return True
    fastest = min(each.median_us for each in row if each.is_peer and each.median_us)
    return min(result.rounds_us) <= fastest * (1 + FIRST_MARGIN / len(result.rounds_us))


def describe(error: Exception) -> str:
    plain = re.sub(r"\x1b\[[0-9;]*m", "", f"{type(error).__name__}: {error}")  # Without colours.
    return " ".join(plain.split())[:400]


@contextlib.contextmanager
def _recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except NotRun as reason:
        result.not_run = str(reason)
    except Exception as error:
        result.failure = describe(error)
