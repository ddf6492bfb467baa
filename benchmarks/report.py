"""Prints the suites' rows as Markdown."""

import os
import statistics
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.metadata import version

from .artifacts import cpu_model
from .driving import compiler
from .everyday import EVERYDAY
from .further import FURTHER
from .measuring import Result
from .models import TRIVIAL
from .suites import Row
from .unseen import UNSEEN
from .workloads import LARGE, SMALL

TITLES = {
    "ingot": "Ingot",
    "ingot_static": "Ingot, static",
    "ingot_apart": "Ingot, one by one",
    "ingot_bf16": "Ingot, bf16",
    "ingot_int8": "Ingot, int8",
    "ingot_calibrated": "Ingot, calibrated int8",
    "ingot_pt2e": "Ingot, PT2E int8",
    "eager": "Eager",
    "torchscript": "TorchScript",
    "nativert": "NativeRT",
    "aotinductor": "AOTInductor",
    "onnxruntime": "ONNX Runtime",
    "onnxruntime_dynamic": "ONNX Runtime, dynamic int8",
    "onnxruntime_static": "ONNX Runtime, static int8",
    "ctranslate2": "CTranslate2, int8",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
}
GROUPS = {
    "large": LARGE,
    "small": SMALL,
    "unseen": UNSEEN,
    "everyday": EVERYDAY,
    "further": FURTHER,
}

Race = dict[str, list[Result]]  # Each model's results, for one thread count.


def environment() -> dict[str, str]:
    banner = subprocess.check_output([compiler(), "--version"], text=True)
    return {
        "CPU": f"{cpu_model()}, {len(os.sched_getaffinity(0))} cores",
        "C++ compiler": banner.splitlines()[0],
        "PyTorch": version("torch"),
        "ONNX Runtime": version("onnxruntime"),
        "OpenVINO": version("openvino"),
        "ncnn": version("ncnn"),
    }


def races(rows: Iterable[Row]) -> dict[int, Race]:
    by_threads: dict[int, Race] = {}
    for result in (Result(**row) for row in rows):
        by_threads.setdefault(result.threads, {}).setdefault(result.model, []).append(result)
    return by_threads


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def _time_of(row: list[Result], contender: str) -> float | None:
    return next((result.median_us for result in row if result.contender == contender), None)


def speedup(row: list[Result]) -> float | None:
    """The fastest peer's time over Ingot's, for one model and thread count."""
    theirs = [result.median_us for result in row if result.is_peer and result.median_us]
    ours = _time_of(row, "ingot")
    return min(theirs) / ours if ours and theirs else None


def rows_text(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [titles, ["---", *["--:"] * (len(titles) - 1)], *rows]
    return [f"| {' | '.join(cells)} |" for cells in lines]


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return rows_text(["Model", *titles], rows)


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.2f}x" if ratio >= 1 else f"**{ratio:.2f}x, a loss**"


def _time(result: Result, best: float | None = None) -> str:
    microseconds = result.median_us
    if microseconds is None:
        return "not run" if result.not_run else "failed"
    digits = 0 if microseconds >= 100 else 1 if microseconds >= 10 else 2
    text = f"{microseconds:,.{digits}f}"
    return f"**{text}**" if microseconds == best else text


def _that_ran(race: Race) -> Race:
    """Without the contenders that ran on no model."""
    ran = {result.contender for row in race.values() for result in row if not result.not_run}
    return {model: [each for each in row if each.contender in ran] for model, row in race.items()}


def _fastest_peer(row: list[Result], best: float | None) -> str:
    timed = [result for result in row if result.is_peer and result.median_us]
    peer = min(timed, key=lambda result: result.median_us or 0, default=None)
    return f"{_time(peer, best)}, {TITLES[peer.contender]}" if peer else ""


def table(race: Race, is_brief: bool = False) -> list[str]:
    """A brief one has a single column for the peers."""
    first = next(iter(race.values()))
    shown = [result.contender for result in first if not (is_brief and result.is_peer)]
    titles = [TITLES[name] for name in shown] + ["Fastest peer"] * is_brief
    titles += ["Speed over fastest peer", "Ingot's error"]
    has_static = "ingot_static" in shown
    lines = []
    for model, row in race.items():
        best = min((result.median_us for result in row if result.median_us), default=None)
        error = next(result.error for result in row if result.contender == "ingot")
        cells = [model, *(_time(result, best) for result in row if result.contender in shown)]
        cells += [_fastest_peer(row, best)] * is_brief
        cells += [ratio_text(speedup(row)), "" if error is None else f"{error:.0e}"]
        if has_static:
            ours, static = _time_of(row, "ingot"), _time_of(row, "ingot_static")
            cells.append(f"{ours / static - 1:+.0%}" if ours and static else "")
        lines.append(cells)
    return _table(titles + ["Time over static"] * has_static, lines)


def _means(race: Race) -> list[str]:
    lines = []
    for size, group in GROUPS.items():
        ratios = {name: ratio for name in group if (ratio := speedup(race.get(name, [])))}
        if ratios:
            mean, worst = (
                statistics.geometric_mean(ratios.values()),
                min(ratios, key=ratios.__getitem__),
            )
            lines.append(
                f"- Geometric mean, {len(ratios)} of {len(group)} {size} models: {mean:.2f}x. "
                f"The lowest is {worst}, at {ratios[worst]:.2f}x."
            )
    return lines


def _absences(race: Race, is_brief: bool = False) -> list[str]:
    lines = []
    for result in (result for row in race.values() for result in row):
        if result.not_run and not is_brief:
            lines.append(f"- Where {TITLES[result.contender]} was not run, {result.not_run}.")
        elif result.failure:
            cause = result.failure[:120].replace("`", "'")
            lines.append(f"- {TITLES[result.contender]} failed on {result.model}: `{cause}`")
    return list(dict.fromkeys(lines))


def _times(rows: list[Row], is_brief: bool = False) -> list[str]:
    lines = []
    for threads, whole in races(rows).items():
        race = _that_ran(whole)
        lines += [f"Median microseconds per call, {threads_text(threads)}:", ""]
        lines += [*table(race, is_brief), "", *_means(race), *_absences(race, is_brief), ""]
    return lines


def _padding(rows: list[Row]) -> list[str]:
    def cells(threads: int, batch: Result, apart: Result) -> list[str]:
        ratio = (
            f"{batch.median_us / apart.median_us:.2f}"
            if batch.median_us and apart.median_us
            else ""
        )
        return [batch.model, str(threads), _time(batch), _time(apart), ratio]

    body = [cells(threads, *row) for threads, race in races(rows).items() for row in race.values()]
    titles = ["Threads", "The batch", "Its sentences one by one", "Batch over sentences"]
    return ["Median microseconds:", "", *_table(titles, body)]


def _binding(rows: list[Row]) -> list[str]:
    def cell(whole: Result, trivial: Result) -> str:
        if not (whole.median_us and trivial.median_us):
            return _time(trivial if whole.median_us else whole)
        return f"{_time(trivial)} of {_time(whole)}, {trivial.median_us / whole.median_us:.0%}"

    def cells(row: list[Result], trivial: list[Result]) -> list[str]:
        ours, *peers = row
        pairs = [(x.median_us, y.median_us) for x, y in zip(peers, trivial, strict=True)]
        rest = min((whole - part for whole, part in pairs if whole and part), default=None)
        ratio = rest / ours.median_us if rest and ours.median_us else None
        return [ours.model, _time(ours), *map(cell, peers, trivial), ratio_text(ratio)]

    lines = []
    for threads, everyone in races(rows).items():
        race = _that_ran(everyone)
        titles = [TITLES[result.contender] for result in next(iter(race.values()))]
        titles.append("Speed over fastest peer, less its trivial call")
        whole = {name: row for name, row in race.items() if not name.endswith(TRIVIAL)}
        body = (cells(row, race.get(name + TRIVIAL, [])) for name, row in whole.items())
        lines += [f"Microseconds of the trivial call, of the model's, {threads_text(threads)}:", ""]
        lines += [*_table(titles, body), "", *_absences(race), ""]
    return lines


def _speed_over(row: list[Result], contender: str, rival: str) -> str:
    ours, theirs = _time_of(row, contender), _time_of(row, rival)
    return ratio_text(theirs / ours if ours and theirs else None)


def _precision(rows: list[Row]) -> list[str]:
    by_threads = races(rows)
    has_peers = any(Result(**row).is_peer for row in rows)

    def cells(result: Result) -> list[str]:
        name = result.contender
        figures = []
        for race in by_threads.values():
            row = race[result.model]
            peer = next((each.contender for each in row if each.is_peer), "")
            figures += [
                _time(next(each for each in row if each.contender == name)),
                _speed_over(row, name, "ingot") * (name != "ingot"),
            ]
            is_integer = name in ("ingot_int8", "ingot_calibrated", "ingot_pt2e")
            figures += [_speed_over(row, name, peer) * is_integer] * has_peers
        title = "Ingot, float32" if name == "ingot" else TITLES[name]
        return [
            result.model,
            title,
            *figures,
            "" if result.error is None else f"{1 - result.error:.5f}",
        ]

    titles = ["Contender"]
    for threads in by_threads:
        titles += [threads_text(threads), "Over float32", *["Over ONNX Runtime"] * has_peers]
    first = next(iter(by_threads.values()))
    body = (cells(result) for row in first.values() for result in row)
    table = _table([*titles, "Lowest cosine"], body)
    return ["Median microseconds per call:", "", *table, "", *_absences(first)]


def _narrow(rows: list[Row]) -> list[str]:
    precisions = "fp16", "bf16", "int8", "int4"

    def cell(row: list[Result], contender: str) -> str:
        reason = next(each.not_run for each in row if each.contender == contender)
        return reason or _speed_over(row, contender, "ingot")

    lines = []
    for threads, race in races(rows).items():
        body = (
            [model, *(cell(row, f"ingot_{each}") for each in precisions)]
            for model, row in race.items()
        )
        lines += [
            f"Speed over float32, {threads_text(threads)}:",
            "",
            *_table(precisions, body),
            "",
        ]
    return lines


def _wasm(rows: list[Row]) -> list[str]:
    builds = {"ingot_wasm": "SIMD128", "ingot_relaxed": "Relaxed SIMD"}
    body = (
        [model, _time(row[0]), *(_speed_over(row, build, "ingot") for build in builds)]
        for race in races(rows).values()
        for model, row in race.items()
    )
    titles = ["Native AVX2, µs", *builds.values()]
    return ["Speed over native AVX2, 1 thread:", "", *_table(titles, body)]


def _torchao(rows: list[Row]) -> list[str]:
    rivals = {"ingot_narrow": "`--precision`", "ingot_fp32": "float32", "eager": "torchao in eager"}
    lines = []
    for threads, race in races(rows).items():
        body = (
            [model, _time(row[0]), *(_speed_over(row, "ingot", rival) for rival in rivals)]
            for model, row in race.items()
        )
        titles = ["Time", *(f"Speed over {title}" for title in rivals.values())]
        lines += [
            f"Median microseconds per call, {threads_text(threads)}:",
            "",
            *_table(titles, body),
            "",
        ]
    return lines


def _figures(rows: list[Row], titles: list[str], cells: Callable[[Row], list[str]]) -> list[str]:
    failed = ["failed"] * len(titles)
    return _table(
        titles, ([row["model"], *(failed if "failure" in row else cells(row))] for row in rows)
    )


def _ceilings(rows: list[Row]) -> list[str]:
    def cells(row: Row) -> list[str]:
        shares = f"{row['fma_share']:.0%}", f"{row['memory_share']:.0%}"
        return [*shares, f"{row['peak_flops'] / 1e9:.0f}", f"{row['memory_bandwidth'] / 1e9:.1f}"]

    titles = ["Share of FMA peak", "Share of memory bandwidth", "Peak, GFLOP/s", "Bandwidth, GB/s"]
    return _figures(rows, titles, cells)


def _build(rows: list[Row]) -> list[str]:
    def cells(row: Row) -> list[str]:
        parts, theirs = [row["compile_seconds"], row["build_seconds"]], row["aotinductor_seconds"]
        peer = [f"{theirs:.1f}", ratio_text(theirs / sum(parts))] if theirs else ["not run", ""]
        return [*(f"{seconds:.1f}" for seconds in (*parts, sum(parts))), *peer]

    titles = [
        "`ingot compile`",
        "`c++ -O2`",
        "Ingot in all",
        "AOTInductor",
        "AOTInductor over Ingot",
    ]
    return ["Seconds of CPU time:", "", *_figures(rows, titles, cells)]


def _memory(rows: list[Row]) -> list[str]:
    def cells(row: Row) -> list[str]:
        ours, *theirs = (
            row[f"{key}_bytes"] for key in ("ingot", "onnxruntime", "onnxruntime_growth")
        )
        sizes = [f"{size / 1e6:,.1f}" for size in (ours, *theirs)]
        ratios = [ratio_text(size / ours) for size in theirs]
        return [*sizes, *ratios, "yes" if row["uses_winograd"] else "no"]

    titles = ["Ingot", "ONNX Runtime's process", "Its growth"]
    titles += ["Process over Ingot", "Growth over Ingot", "Winograd"]
    return ["Peak resident megabytes:", "", *_figures(rows, titles, cells)]


def markdown(suite: str, rows: list[Row]) -> str:
    brief = partial(_times, is_brief=True)
    printers: dict[str, Callable[[list[Row]], list[str]]] = {
        **dict.fromkeys(("batch8", "batch32", "dynamic", "avx2"), brief),
        "padding": _padding,
        "binding": _binding,
        "ceilings": _ceilings,
        "build": _build,
        "memory": _memory,
        **dict.fromkeys(("precision", "precision_avx2"), _precision),
        **dict.fromkeys(("narrow", "narrow_avx2"), _narrow),
        "torchao": _torchao,
        "wasm": _wasm,
    }
    return "\n".join(printers.get(suite, _times)(rows)).strip()
