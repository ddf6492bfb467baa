"""Times a call inside this process."""

import contextlib
import gc
import os
import statistics
import time
from collections.abc import Callable, Iterator


def median_us(call: Callable[[], object], seconds: float) -> float:
    """Times single calls for `seconds`. The first quarter of them only warm up."""
    durations = []
    gc.disable()
    try:
        first = end = time.perf_counter()
        while end - first < seconds:
            start = time.perf_counter()
            call()
            end = time.perf_counter()
            durations.append(end - start)
    finally:
        gc.enable()
    return statistics.median(durations[len(durations) // 4 :]) * 1e6


def _hold_threads_to(cpus: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):  # It has ended since.
            os.sched_setaffinity(int(thread), cpus)


@contextlib.contextmanager
def on_one_cpu() -> Iterator[None]:
    """Also holds programs started meanwhile. A virtual machine's CPUs are not equally quick."""
    allowed = os.sched_getaffinity(0)
    _hold_threads_to({max(allowed)})
    try:
        yield
    finally:
        _hold_threads_to(allowed)


def wait_until_idle(window_seconds: float = 0.03, limit_seconds: float = 5.0) -> None:
    """Thread pools spin after their last call, and would take cores from the next contender."""
    deadline = time.perf_counter() + limit_seconds
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(window_seconds)
        if time.process_time() - used < window_seconds / 20:
            return
    raise RuntimeError("idle threads keep spinning; is OMP_WAIT_POLICY or KMP_BLOCKTIME set?")
