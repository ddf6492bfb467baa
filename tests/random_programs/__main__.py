"""Compares random programs with eager PyTorch, and prints the smallest form of any that fails."""

import argparse
import collections
import multiprocessing
import sys
from functools import partial

from conformance.targets import CPU, address_sanitizer

from .generating import generate
from .judging import Outcome, attempt, groups_of, judge, shrink, silence_pytorch


def run_seeds(args, seeds):
    target = address_sanitizer() if args.sanitize else CPU
    groups = groups_of([generate(seed) for seed in seeds])
    verdicts = [verdict for group in groups for verdict in judge(group, target)]
    for verdict in verdicts:
        if verdict.outcome == Outcome.FAILED and not args.no_shrink:
            verdict.program = shrink(
                verdict.program, lambda program: attempt([program], target)[0] == Outcome.FAILED
            )
    return verdicts


def main():
    parser = argparse.ArgumentParser(prog="./dev random", description=__doc__)
    add = parser.add_argument
    add("count", type=int, nargs="?", default=200, help="how many programs; 200 by default")
    add("--first", type=int, default=0, metavar="SEED", help="the first program's")
    add("--sanitize", action="store_true", help="build them with ASan and UBSan")
    add("--no-shrink", action="store_true", help="print failures as they were generated")
    add("--verbose", action="store_true", help="also print those that did not export or compile")
    add("--jobs", type=int, default=1)
    args = parser.parse_args()
    silence_pytorch()

    seeds, counts = range(args.first, args.first + args.count), collections.Counter()
    shares = [seeds[start : start + 112] for start in range(0, len(seeds), 112)]
    # The compiler's tables in PyTorch grow with every export.
    with multiprocessing.Pool(args.jobs, maxtasksperchild=4) as pool:
        for verdicts in pool.imap(partial(run_seeds, args), shares):
            for verdict in verdicts:
                counts[verdict.outcome] += 1
                if verdict.outcome == Outcome.FAILED or (args.verbose and verdict.message):
                    print(
                        f"# Seed {verdict.program.seed} is among those that {verdict.outcome.value}"
                    )
                    print(f"{verdict.program.as_test()}\n{verdict.message[:1500]}\n")
            summary = ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome)
            print(f"Of {counts.total()} programs, {summary}", flush=True)
    return int(counts[Outcome.FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main())
