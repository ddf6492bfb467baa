"""Runs libFuzzer on the formats that Ingot reads."""

import argparse
import hashlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .seeds import SEEDS

FLAGS = (
    "-timeout=20",
    "-rss_limit_mb=10000",  # The limits allow an archive to unzip to gigabytes.
    "-detect_leaks=0",  # Expressions are interned for good, which would start a search every time.
    "-print_funcs=0",  # Looking names up takes longer than the runs.
)


def fuzz(target: str, folder: Path, seconds: int) -> bool:
    """Says whether nothing was found. The corpus stays for the next run."""
    corpus, log = folder / target, folder / f"{target}.log"
    corpus.mkdir(exist_ok=True)
    for seed in SEEDS[target]():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    command = [folder / "fuzzer", f"--target={target}", corpus, *FLAGS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-"]
    command += [f"-max_len={200_000 if target == 'archive' else 10_000}"]
    with log.open("w") as output:
        is_clean = subprocess.run(command, stderr=output).returncode == 0
    summary = re.search(r"Done \d+ runs.*", log.read_text(errors="replace"))
    print(f"{target}: {summary[0] if is_clean and summary else f'see {log}'}", flush=True)
    return is_clean


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=900, metavar="S", help="for each target")
    parser.add_argument("--jobs", type=int, default=1, metavar="N")
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.targets) - set(SEEDS):
        parser.error(f"no target is named '{unknown.pop()}'")
    if min(args.seconds, args.jobs) <= 0:
        parser.error("--seconds and --jobs must be positive")
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = [
            pool.submit(fuzz, name, args.folder, args.seconds) for name in args.targets or SEEDS
        ]
    return int(not all(run.result() for run in runs))


if __name__ == "__main__":
    sys.exit(main())
