"""Checks the contenders' outputs on one model, then times them in turns."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from .contenders import Contender, Model
from .timing import wait_until_idle

# Of the largest expected magnitude, as for the image models of the conformance tests.
TOLERANCE = 1e-3

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass
class Result:
    model: str
    threads: int
    contender: str
    rounds_us: list[float] = field(default_factory=list)  # The median of each round.
    error: float | None = None  # The largest difference from eager, in the unit of TOLERANCE.
    failure: str | None = None

    @property
    def median_us(self) -> float | None:
        return statistics.median(self.rounds_us) if self.rounds_us and not self.failure else None


def measure(
    model: AnyModel,
    threads: int,
    contenders: Mapping[str, Callable[[AnyModel, int], Contender]],
    rounds: int,
    seconds: float,
    tolerance: float = TOLERANCE,
) -> list[Result]:
    """With no rounds, this only sets the contenders up and checks them, which fills the caches."""
    torch.set_num_threads(threads)
    results = [Result(model.name, threads, name) for name in contenders]
    ready: list[tuple[Result, Contender]] = []
    for result in results:
        with _recording_failure(result):
            contender = contenders[result.contender](model, threads)
            result.error = _error(contender.outputs(), model.expected)
            if not result.error <= tolerance:
                raise ValueError(f"its output differs from eager's by {result.error:.1e}")
            ready.append((result, contender))
    for _ in range(rounds):
        for result, contender in ready:
            wait_until_idle()
            with _recording_failure(result):
                result.rounds_us.append(contender.median_us(seconds))
        ready = ready[1:] + ready[:1]  # Nobody is always first.
    return results


@contextlib.contextmanager
def _recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        result.failure = " ".join(f"{type(error).__name__}: {error}".split())[:400]


def _error(got: list[Tensor], want: list[Tensor]) -> float:
    if [(x.shape, x.dtype) for x in got] != [(x.shape, x.dtype) for x in want]:
        raise ValueError("its outputs differ from eager's in number, shape or type")
    errors = [(x - y).abs().max() / y.abs().max() for x, y in zip(got, want, strict=True)]
    return float(torch.stack(errors).max())
