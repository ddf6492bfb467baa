"""Times a call inside this process."""

import gc
import statistics
import time
from collections.abc import Callable

MIN_CALLS = 3


def median_us(call: Callable[[], object], seconds: float) -> float:
    """Warms up for a quarter of `seconds`, then times single calls for `seconds`."""
    _durations(call, seconds / 4, min_calls=1)
    gc.disable()
    try:
        return statistics.median(_durations(call, seconds, MIN_CALLS)) * 1e6
    finally:
        gc.enable()


def _durations(call: Callable[[], object], seconds: float, min_calls: int) -> list[float]:
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < min_calls or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations


def wait_until_idle(window_seconds: float = 0.03, limit_seconds: float = 5.0) -> None:
    """Thread pools spin after their last call, and would take cores from the next contender."""
    deadline = time.perf_counter() + limit_seconds
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(window_seconds)
        if time.process_time() - used < window_seconds / 20:
            return
    raise RuntimeError("idle threads keep spinning; is OMP_WAIT_POLICY or KMP_BLOCKTIME set?")
