"""Prints results as Markdown."""

import os
import statistics
import subprocess
from importlib.metadata import version

from . import workloads
from .artifacts import cpu_model
from .measuring import Result

TITLES = {
    "ingot": "Ingot",
    "eager": "Eager",
    "torchscript": "TorchScript",
    "aotinductor": "AOTInductor",
    "onnxruntime": "ONNX Runtime",
}


def environment() -> dict[str, str]:
    compiler = subprocess.check_output([os.environ.get("CXX", "c++"), "--version"], text=True)
    return {
        "CPU": f"{cpu_model()}, {len(os.sched_getaffinity(0))} cores",
        "C++ compiler": compiler.splitlines()[0],
        "PyTorch": version("torch"),
        "ONNX Runtime": version("onnxruntime"),
    }


def speedup(row: list[Result]) -> float | None:
    """The fastest peer's time over Ingot's, for one model and thread count."""
    times = {result.contender: result.median_us for result in row if result.median_us}
    ours = times.pop("ingot", None)
    return min(times.values()) / ours if ours and times else None


def markdown(results: list[Result], facts: dict[str, str]) -> str:
    lines = [f"- {name}: {value}" for name, value in facts.items()]
    for threads in dict.fromkeys(result.threads for result in results):
        rows: dict[str, list[Result]] = {}
        for result in results:
            if result.threads == threads:
                rows.setdefault(result.model, []).append(result)
        lines += ["", f"Median microseconds per call, {threads} thread{'s' * (threads > 1)}:", ""]
        lines += [*table(rows), "", *_means(rows)]
    return "\n".join(lines)


def table(rows: dict[str, list[Result]]) -> list[str]:
    titles = [TITLES[result.contender] for result in next(iter(rows.values()))]
    lines = [["Model", *titles, "Speed over fastest peer", "Ingot's error"]]
    lines.append(["---", *["--:"] * (len(titles) + 2)])
    for model, row in rows.items():
        best = min((result.median_us for result in row if result.median_us), default=None)
        ratio = speedup(row)
        error = next(result.error for result in row if result.contender == "ingot")
        times = [_time(result.median_us, best) for result in row]
        summary = f"{ratio:.2f}x" if ratio else "", "" if error is None else f"{error:.0e}"
        lines.append([model, *times, *summary])
    return [f"| {' | '.join(cells)} |" for cells in lines]


def _time(microseconds: float | None, best: float | None) -> str:
    if microseconds is None:
        return "failed"
    digits = 0 if microseconds >= 100 else 1 if microseconds >= 10 else 2
    text = f"{microseconds:,.{digits}f}"
    return f"**{text}**" if microseconds == best else text


def _means(rows: dict[str, list[Result]]) -> list[str]:
    lines = []
    for size, group in (("large", workloads.LARGE), ("small", workloads.SMALL)):
        ratios = [ratio for name in group if (ratio := speedup(rows.get(name, [])))]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            lines.append(
                f"- Geometric mean, {len(ratios)} of {len(group)} {size} models: {mean:.2f}x"
            )
    return lines
