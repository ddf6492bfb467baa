"""Times Ingot beside PyTorch's runtimes, ONNX Runtime, OpenVINO and ncnn."""

import argparse
import contextlib
import ctypes
import json
import logging
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import torch

from . import page, report
from .contenders import PEERS
from .everyday import EVERYDAY
from .further import FURTHER
from .suites import SUITES, TWELVE, Settings
from .unseen import UNSEEN
from .workloads import LARGE, SMALL

GROUPS = {"small": SMALL, "large": LARGE}


def chosen_models(suite: str, names: list[str]) -> list[str]:
    return [model for model in SUITES[suite].models if model in names or not names]


def parse_arguments(words: list[str]) -> argparse.Namespace:
    models = [*TWELVE, *UNSEEN, *EVERYDAY, *FURTHER]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"small, large, {', '.join(models)}")
    add("--suite", nargs="+", choices=["all", *SUITES], default=["standard"])
    add("--threads", nargs="+", type=int, metavar="N")
    add("--peers", nargs="*", choices=list(PEERS))
    add("--rounds", type=int, metavar="N", help="the most turns that a contender gets")
    add("--seconds", type=float, default=Settings.seconds, metavar="S", help="length of a turn")
    add(
        "--cached-only", action="store_true", help="skip AOTInductor where it would have to compile"
    )
    add("--prepare", action="store_true", help="fill the caches and check outputs, with no turns")
    add("--save", type=Path, metavar="FOLDER", help="write SUITE.json there as each suite ends")
    add("--publish", type=Path, metavar="FOLDER", help="only put saved figures in the manual")
    args = parser.parse_args(words)
    args.suite = list(SUITES) if "all" in args.suite else args.suite
    args.names = [model for name in args.names for model in GROUPS.get(name, [name])]
    for name in args.names:
        if name not in models:
            parser.error(f"no workload is named '{name}'")
    if not any(chosen_models(suite, args.names) for suite in args.suite):
        parser.error("none of these workloads is in the chosen suites; see --suite")
    numbers = *(args.threads or ()), args.rounds, args.seconds
    if any(number <= 0 for number in numbers if number is not None):
        parser.error("--threads, --rounds and --seconds must be positive")
    if args.publish and not any(args.publish.glob("*.json")):
        parser.error(f"{args.publish} holds no saved figures")
    return args


def keep_freed_memory() -> None:
    """Or glibc unmaps large blocks, and PyTorch's runtimes pay for page faults in every call."""
    trim_threshold, mmap_max = -1, -4  # From malloc.h.
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 1 << 30)


def run_suite(name: str, models: list[str], args: argparse.Namespace) -> bool:
    """Says whether every contender worked."""
    rounds = 0 if args.prepare else args.rounds
    settings = Settings(args.threads, args.peers, rounds, args.seconds, not args.cached_only)
    start = time.monotonic()
    with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
        rows = list(SUITES[name].run(models, settings))
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if not args.prepare:
        saved = {"environment": report.environment(), "rows": rows}
        if args.save:
            (args.save / f"{name}.json").write_text(json.dumps(saved, indent=1))
        print(f"## {name}\n\n{report.markdown(name, rows)}\n", flush=True)
    failed = [row for row in rows if row.get("failure")]
    for row in failed:
        who = row.get("contender", name)
        print(f"{who} failed on {row['model']}: {row['failure']}", file=sys.stderr)
    return not failed


def main(words: list[str]) -> int:
    args = parse_arguments(words)
    if args.publish:
        page.publish(args.publish, page.PAGE)
        return 0
    keep_freed_memory()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
    all_worked = True
    for name in args.suite:
        models, variables = chosen_models(name, args.names), SUITES[name].variables
        if not models:
            continue
        if variables.items() <= os.environ.items():
            all_worked &= run_suite(name, models, args)
        else:
            command = [sys.executable, "-P", "-m", "benchmarks", *words, "--suite", name]
            all_worked &= subprocess.run(command, env={**os.environ, **variables}).returncode == 0
    return int(not all_worked)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
