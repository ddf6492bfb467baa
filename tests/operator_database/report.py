"""Gives each entry a verdict, and sums the verdicts up."""

import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .cache import Entry, Variant
from .running import Trial

STATUSES = {
    "native": "match with --standalone",
    "libtorch": "match through libtorch",
    "compiles": "compile with --standalone, not run",
    "blocked": "need libtorch, not run",
    "excepted": "fail, and are listed in exceptions.toml",
    "failed": "fail",
    "unexportable": "have no sample that exports",
}


@dataclass
class Verdict:
    name: str
    status: str  # A key of STATUSES.
    deterministic: bool
    samples: int
    resized_samples: int
    left_out: dict[str, int]
    blockers: list[str]
    failures: list[str]
    exception: str | None  # The reason that exceptions.toml gives.


def load_exceptions(variant: Variant) -> dict[str, str]:
    tables = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())
    return tables["all"] | tables[variant.dtype] | (tables["dynamic"] if variant.dynamic else {})


def judge(entry: Entry, trials: list[Trial], exception: str | None) -> Verdict:
    failures = [failure for trial in trials for failure in trial.failures]
    blockers = sorted({blocker for trial in trials for blocker in trial.blockers})
    if not trials:
        status = "unexportable"
    elif failures:
        status = "excepted" if exception else "failed"
    elif all(trial.ran for trial in trials):
        status = "libtorch" if blockers else "native"
    else:
        status = "blocked" if blockers else "compiles"
    return Verdict(
        name=entry.name,
        status=status,
        deterministic=all(sample.deterministic for sample in entry.samples),
        samples=len(entry.samples),
        resized_samples=sum(sample.resized for sample in entry.samples),
        left_out=entry.left_out,
        blockers=blockers,
        failures=failures,
        exception=exception,
    )


def summarize(verdicts: list[Verdict], variant: Variant) -> str:
    sections = _failures(verdicts), _blockers(verdicts), _counts(verdicts, variant)
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _failures(verdicts: list[Verdict]) -> list[str]:
    lines = []
    for verdict in verdicts:
        if verdict.status == "failed":
            first = " ".join(verdict.failures[0].split())[:500]
            others = len(verdict.failures) - 1
            lines.append(f"FAIL {verdict.name}: {first}" + f" (and {others} more)" * (others > 0))
        elif verdict.exception and verdict.status in ("native", "libtorch"):
            lines.append(f"NOTE {verdict.name} passed, but is listed in exceptions.toml")
    return lines


def _blockers(verdicts: list[Verdict]) -> list[str]:
    blocked = Counter(blocker for verdict in verdicts for blocker in verdict.blockers)
    alone = Counter(verdict.blockers[0] for verdict in verdicts if len(verdict.blockers) == 1)
    if not blocked:
        return []
    rows = [f"{count:7} {alone[name]:6}  {name}" for name, count in blocked.most_common()]
    return ["Entries  Alone  Operator that blocks --standalone", *rows]


def _counts(verdicts: list[Verdict], variant: Variant) -> list[str]:
    counts = Counter((verdict.status, verdict.deterministic) for verdict in verdicts)
    lines = [f"Deterministic  Random or uninitialized  Entries ({variant.folder.name}) that"]
    for status, meaning in STATUSES.items():
        if counts[status, True] or counts[status, False] or status in ("native", "failed"):
            lines.append(f"{counts[status, True]:13}  {counts[status, False]:23}  {meaning}")
    if variant.dynamic:
        resized = [v for v in verdicts if v.status == "native" and v.resized_samples]
        count = sum(verdict.deterministic for verdict in resized)
        lines.append(f"{count} deterministic, standalone entries also matched at a second size.")
    left_out = sum((Counter(verdict.left_out) for verdict in verdicts), Counter())
    reasons = "".join(f"; {count} left out: {why}" for why, count in left_out.most_common())
    return [*lines, f"{sum(verdict.samples for verdict in verdicts)} samples{reasons}."]
