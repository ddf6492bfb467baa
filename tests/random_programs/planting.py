"""Plants each fault of faults.toml in a compiler of its own, and checks that programs find it."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from conformance.harness import check_archive
from conformance.targets import Target

from .generating import generate
from .judging import check_quietly, groups_of, silence_pytorch
from .program import Kind, as_case

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    right: str
    wrong: str

    @property
    def path(self):
        return HERE.resolve().parents[1] / self.file

    def planted(self):
        """The text of the file, with the fault."""
        before, after = self.path.read_text().split(self.right)
        return before + self.wrong + after


def read_faults():
    table = tomllib.loads((HERE / "faults.toml").read_text())
    return [Fault(name, **fields) for name, fields in table.items()]


def build_compiler(build, folder, fault):
    """Links `ingot` again, with a faulty object ahead of the library that has the right one."""
    prefix = folder / fault.name
    (prefix / "bin").mkdir(parents=True)
    for name in "include", "lib":
        (prefix / name).symlink_to(build / name)
    source, faulty = prefix / "faulty.cpp", prefix / "faulty.o"
    source.write_text(fault.planted())
    database = json.loads((build / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in database if Path(entry["file"]) == fault.path)
    words = shlex.split(command)
    subprocess.run(
        [*words[: words.index("-o")], "-w", "-O1", "-o", faulty, "-c", source], check=True
    )

    listing = subprocess.check_output(["ninja", "-t", "commands", "-s", "bin/ingot"], cwd=build)
    output = shlex.join([str(faulty), "-o", str(prefix / "bin" / "ingot")])
    link = listing.decode().replace("-o bin/ingot", output)
    subprocess.run(link, shell=True, cwd=build, check=True)
    return Target(variables={"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"})


def symptom_of(case, folder, target):
    """The first lines of what goes wrong, or None."""
    try:
        check_archive(case, folder, target)
    except AssertionError as error:
        noise = "exit ", "ingot: warning: "
        lines = [line for line in str(error).splitlines() if line and not line.startswith(noise)]
        return " ".join(lines[:2])[:150] or "it fails without a message"
    return None


def hunt(compilers, seeds, folder):
    """Takes each fault that is found out of `compilers`."""
    for group in groups_of([p for p in map(generate, seeds) if p.kind != Kind.STATEFUL]):
        case = as_case(group)
        try:
            check_quietly(case, folder)
        except Exception:
            continue  # Only programs that export, and that match without the fault, can show it.
        for fault, target in list(compilers.items()):
            if symptom := symptom_of(case, folder, target):
                print(f"{fault.name}, within {seeds.stop} programs: {symptom}", flush=True)
                del compilers[fault]


def main():
    parser = argparse.ArgumentParser(prog="./dev faults", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="parts of the faults' names; all of them by default")
    add("--programs", type=int, default=2000, help="how many to try at most")
    add("--build", type=Path, required=True)
    add("--jobs", type=int, default=1)
    args = parser.parse_args()
    silence_pytorch()
    faults = [f for f in read_faults() if any(name in f.name for name in args.names or [""])]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(args.jobs) as pool:
        os.environ["INGOT_CACHE"] = name
        targets = pool.map(partial(build_compiler, args.build, Path(name)), faults)
        compilers = dict(zip(faults, targets, strict=True))
        for first in range(0, args.programs, 40):
            if compilers:
                hunt(compilers, range(first, first + 40), Path(name))
    print(f"Found {len(faults) - len(compilers)} of {len(faults)} faults")
    for fault in compilers:
        print(f"Missed {fault.name}")
    return int(bool(compilers))


if __name__ == "__main__":
    sys.exit(main())
