"""Runs PyTorch's operator database (op_db) against `ingot run` and compares with eager PyTorch."""

import argparse
import json
import sys
import time
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

from . import cache, report
from .running import Settings, run_entries


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev operators", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ENTRY", help="names or patterns, such as 'fft.*'")
    add("--dtype", choices=["float32", "int64", "bool"], default="float32")
    add("--dynamic", action="store_true", help="export with dynamic sizes and run at two sizes")
    add("--max-samples", type=positive, metavar="N", help="take at most N samples of an entry")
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
    stop("--export-only", action="store_true", help="only fill the cache")
    stop("--compile-only", action="store_true", help="only find what blocks --standalone")
    stop("--standalone", action="store_true", help="build nothing that needs libtorch")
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


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    names = cache.entry_names(args.dtype)
    for pattern in args.patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            parser.error(f"no {args.dtype} entry matches '{pattern}'")
    names = [name for name in names if any(fnmatchcase(name, p) for p in args.patterns or ["*"])]

    variant, progress = cache.Variant(args.dtype, args.dynamic, args.max_samples), Progress()
    for name in cache.fill(variant, names, args.jobs):
        progress(f"exported {name}, entry {names.index(name) + 1} of {len(names)}")
    entries = [cache.load(variant, name) for name in names]
    if args.export_only:
        samples = [len(entry.samples) for entry in entries if entry.samples]
        print(f"{len(samples)} entries with {sum(samples)} samples are in {variant.folder}")
        return 0

    settings = Settings(
        args.jobs,
        args.samples_per_build,
        run_native=not args.compile_only,
        run_libtorch=not (args.compile_only or args.standalone),
    )
    trials, exceptions = run_entries(entries, settings, progress), report.load_exceptions(variant)
    verdicts = [report.judge(e, trials[e.name], exceptions.get(e.name)) for e in entries]
    print(report.summarize(verdicts, variant))
    if args.json:
        document = asdict(variant) | {"entries": [asdict(verdict) for verdict in verdicts]}
        args.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(any(verdict.status == "failed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
