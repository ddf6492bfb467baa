"""Runs PyTorch's operator database (op_db) against `ingot run` and compares with eager PyTorch."""

import argparse
import json
import shutil
import sys
import time
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path

from . import cache, forging, report
from .history import History
from .running import Settings, run_entries


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev operators", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ENTRY", help="names or patterns, such as 'fft.*'")
    add(
        "--containing",
        nargs="+",
        metavar="OPERATOR",
        help="only entries that export one of these, such as add.Tensor, add or 'fft_*'",
    )
    add("--failed", action="store_true", help="only entries whose last verdict was a failure")
    add("--fresh", action="store_true", help="also build what has matched and has not changed")
    add("--dtype", choices=["float32", "float64", "bfloat16", "int64", "bool"], default="float32")
    add("--dynamic", action="store_true", help="export with dynamic sizes and run at two sizes")
    add("--max-samples", type=positive, metavar="N", help="take at most N samples of an entry")
    add("--max-archives", type=positive, metavar="N", help="run an entry's first N, of 64 samples")
    add("--jobs", type=positive, default=1, metavar="N")
    add("--json", type=Path, metavar="FILE", help="write every verdict and failure there")
    add(
        "--samples-per-build",
        type=positive,
        default=Settings.samples_per_build,
        metavar="N",
        help="join entries until a build has N samples; 1 keeps them apart",
    )
    stop = parser.add_mutually_exclusive_group().add_argument
    stop("--list", action="store_true", help="only print the entries and their operators")
    stop("--export-only", action="store_true", help="only fill the cache")
    stop("--compile-only", action="store_true", help="only find what blocks --standalone")
    stop("--standalone", action="store_true", help="build nothing that needs libtorch")
    stop("--forge", type=positive, metavar="N", help="only compile N damaged graphs of each entry")
    return parser


class Progress:
    """Prints a line on stderr every few seconds."""

    def __init__(self) -> None:
        self.start = self.printed = time.monotonic()

    def __call__(self, text: str) -> None:
        now = time.monotonic()
        if now - self.printed >= 10:
            self.printed = now
            print(f"[{now - self.start:5.0f} s] {text}", file=sys.stderr, flush=True)


def contains(entry: cache.Entry, patterns: list[str]) -> bool:
    """A pattern may leave out the namespace, the overload or both."""
    forms = [form for p in patterns for form in (p, f"{p}.*", f"aten.{p}", f"aten.{p}.*")]
    return any(fnmatchcase(name, form) for name in entry.operators for form in forms)


def load_entries(variant: cache.Variant, names: list[str], jobs: int) -> list[cache.Entry]:
    """Exports those that are not in the cache yet."""
    progress = Progress()
    for name in cache.fill(variant, names, jobs):
        progress(f"exported {name}, entry {names.index(name) + 1} of {len(names)}")
    return [cache.load(variant, name) for name in names]


def choose_entries(
    parser: argparse.ArgumentParser, args: argparse.Namespace, variant: cache.Variant
) -> list[cache.Entry]:
    names = cache.entry_names(args.dtype)
    for pattern in args.patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            parser.error(f"no {args.dtype} entry matches '{pattern}'")
    names = [name for name in names if any(fnmatchcase(name, p) for p in args.patterns or ["*"])]
    if args.failed:
        statuses = History.load(variant).statuses
        names = [name for name in names if statuses.get(name) == "failed"]
    if args.containing:
        # Fixed sizes export much faster, and this has to look into every entry.
        entries = load_entries(cache.Variant(args.dtype), names, args.jobs)
        names = [entry.name for entry in entries if contains(entry, args.containing)]
        if not names and not args.failed:
            parser.error(f"no chosen entry contains {' or '.join(args.containing)}")
    return load_entries(variant, names, args.jobs)


def judge_entries(
    args: argparse.Namespace, variant: cache.Variant, entries: list[cache.Entry]
) -> list[report.Verdict]:
    settings = Settings(
        args.jobs,
        args.samples_per_build,
        run_native=not args.compile_only,
        run_libtorch=not (args.compile_only or args.standalone),
    )
    history, exceptions = History.load(variant), report.load_exceptions(variant)
    if args.fresh:
        for part in (part for entry in entries for part in entry.parts):
            history.matched.pop(str(part.folder), None)
    try:
        trials = run_entries(entries, settings, history.matched, Progress())
        verdicts = [report.judge(e, trials[e.name], exceptions.get(e.name)) for e in entries]
        # An entry that was not built says nothing new about an earlier mismatch.
        history.statuses |= {
            v.name: v.status for v in verdicts if v.status not in ("compiles", "blocked")
        }
    finally:
        history.save(variant)  # An interrupted run keeps the matches that it has found.
    return verdicts


def try_forgeries(
    args: argparse.Namespace, variant: cache.Variant, entries: list[cache.Entry]
) -> int:
    exported, faults = [entry for entry in entries if entry.parts], 0
    for fault in forging.find_faults(exported, args.forge, variant.folder / ".forged", args.jobs):
        print(fault, flush=True)
        faults += 1
    print(f"{faults} of {args.forge * len(exported)} damaged graphs showed a fault")
    return int(faults > 0)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    variant = cache.Variant(args.dtype, args.dynamic, args.max_samples)
    entries = choose_entries(parser, args, variant)
    entries = [replace(entry, parts=entry.parts[: args.max_archives]) for entry in entries]
    if args.list:
        for entry in entries:
            print(f"{entry.name} ({len(entry.samples)} samples):", *sorted(entry.operators))
        return 0
    if args.export_only:
        samples = [len(entry.samples) for entry in entries if entry.samples]
        print(f"{len(samples)} entries with {sum(samples)} samples are in {variant.folder}")
        return 0
    if not shutil.which("ingot"):
        parser.error("`ingot` is not on PATH")
    if args.forge:
        return try_forgeries(args, variant, entries)

    verdicts = judge_entries(args, variant, entries)
    print(report.summarize(verdicts, variant))
    if args.json:
        document = asdict(variant) | {"entries": [asdict(verdict) for verdict in verdicts]}
        args.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(any(verdict.status == "failed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
