"""Times Ingot beside eager PyTorch, TorchScript, AOTInductor and ONNX Runtime."""

import argparse
import contextlib
import json
import logging
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import torch

from . import report, workloads
from .contenders import CONTENDERS, PEERS, Model
from .measuring import Result, measure

GROUPS = {"small": workloads.SMALL, "large": workloads.LARGE}


def parse_arguments() -> argparse.Namespace:
    models = [*workloads.SMALL, *workloads.LARGE]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"small, large, {', '.join(models)}")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--rounds", type=int, default=3, metavar="N", help="turns that each contender gets")
    add("--seconds", type=float, default=0.3, metavar="S", help="measuring time of one turn")
    add("--json", type=Path, metavar="FILE", help="write every round's figures there")
    add("--prepare", action="store_true", help="only export and compile into the cache")
    args = parser.parse_args()
    args.names = [model for name in args.names or models for model in GROUPS.get(name, [name])]
    for name in args.names:
        if name not in models:
            parser.error(f"no workload is named '{name}'")
    if min(*args.threads, args.rounds, args.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    return args


def main() -> int:
    args = parse_arguments()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    results: list[Result] = []
    chosen = {name: CONTENDERS[name] for name in ("ingot", *args.peers)}
    rounds = 0 if args.prepare else args.rounds
    with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
        for name in dict.fromkeys(args.names):
            print(f"{'preparing' if args.prepare else 'timing'} {name}", flush=True)
            torch.set_num_threads(1)  # Batch statistics, and so weights, depend on the count.
            model = Model(name)
            for threads in dict.fromkeys(args.threads):
                results += measure(model, threads, chosen, rounds, args.seconds)
    if not args.prepare:
        facts = report.environment()
        print(report.markdown(results, facts))
        if args.json:
            rows = [asdict(result) | {"median_us": result.median_us} for result in results]
            args.json.write_text(json.dumps({"environment": facts, "results": rows}, indent=1))
    for each in results:
        if each.failure:
            where = f"{each.model}, --threads {each.threads}"
            print(f"{each.contender} failed on {where}: {each.failure}", file=sys.stderr)
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
