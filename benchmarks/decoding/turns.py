"""Times whole generations in turns, and checks what each gives."""

import statistics
import time
from collections.abc import Callable

from ..report import ratio_text
from ..timing import wait_until_idle


def _seconds(contender: Callable[[], object], expected: object) -> float:
    wait_until_idle()
    start = time.perf_counter()
    if (result := contender()) != expected:
        raise RuntimeError(f"expected {expected!r}, but got {result!r}")
    return time.perf_counter() - start


def compare(
    contenders: tuple[Callable[[], object], Callable[[], object]],
    expected: object,
    rounds: int,
    repeats: int = 1,
) -> list[str]:
    """The median milliseconds of each, and the first one's speed. A turn holds `repeats` runs."""
    turns = [[_seconds(each, expected) / repeats for each in contenders] for _ in range(rounds)]
    ours, theirs = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    return [f"{ours:,.0f}", f"{theirs:,.0f}", ratio_text(theirs / ours)]
