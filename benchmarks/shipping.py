"""Measures built programs: code size, speed without -march, and time to the first result."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from string import Template

import torch

from . import workloads
from .driving import compiler, installation
from .models import Model
from .timing import on_one_cpu

ELEMENT_TYPES = {torch.float32: "float", torch.int64: "std::int64_t"}
HEADING = """\
| Model | Single file, kB | With the library, kB | Warm call, us | Against -march=native \
| First result, in warm calls |
|---|--:|--:|--:|--:|--:|"""


@dataclass
class Run:
    first_result_ns: int  # From just before the process started.
    warm_call_ns: int


def write_sources(model: Model, folder: Path) -> None:
    """main.cpp with its inputs, and the model in the folders "single" and "linked"."""
    command = ["ingot", "compile", str(model.archive()), "--name", "model", "--quiet", "-o"]
    subprocess.run([*command, folder / "single", "--single-file"], check=True)
    subprocess.run([*command, folder / "linked"], check=True)
    (folder / "single" / "model.weights").unlink()
    (folder / "linked" / "model.weights").rename(folder / "model.weights")
    names, lines = [f"input{number}" for number in range(len(model.inputs))], []
    for name, tensor in zip(names, model.inputs, strict=True):
        (folder / name).write_bytes(tensor.numpy().tobytes())
        element, sizes = ELEMENT_TYPES[tensor.dtype], ", ".join(map(str, tensor.shape))
        lines.append(f'const auto {name} = read_input<{element}>("{name}", {sizes});')
    main = Template(Path(__file__).with_name("shipping_main.cpp.in").read_text())
    (folder / "main.cpp").write_text(
        main.substitute(inputs="\n".join(lines), arguments=", ".join(names))
    )


def build(program: Path, sources: str, *flags: str | Path) -> Path:
    command = [compiler(), "-O2", "-s", "-I", sources, "main.cpp"]
    subprocess.run(
        [*command, f"{sources}/model.cpp", *flags, "-o", program], cwd=program.parent, check=True
    )
    return program


def run(program: Path, seconds: float) -> Run:
    start = time.monotonic_ns()
    output = subprocess.check_output([program, str(seconds)], cwd=program.parent)
    first_result, warm_call = map(int, output.split())
    return Run(first_result - start, warm_call)


def measure(model: Model, folder: Path, rounds: int, seconds: float) -> str:
    """A row of the table. Each ratio is the median of those within one round."""
    prefix = installation()
    write_sources(model, folder)
    single, native = (
        build(folder / name, "single", *flags)
        for name, flags in (("single.out", []), ("native.out", ["-march=native"]))
    )
    library = prefix / "lib" / "libingot_runtime.a"
    linked = build(folder / "linked.out", "linked", "-I", prefix / "include", library)
    os.sync()  # Or writing the weights back to disk would compete with the first rounds.

    with on_one_cpu():
        turns = [(run(single, seconds), run(native, seconds)) for _ in range(rounds)]
    warm = statistics.median(plain.warm_call_ns for plain, _ in turns)
    slowdown = statistics.median(plain.warm_call_ns / tuned.warm_call_ns for plain, tuned in turns)
    start = statistics.median(plain.first_result_ns / plain.warm_call_ns for plain, _ in turns)
    sizes = " | ".join(f"{program.stat().st_size / 1000:.0f}" for program in (single, linked))
    return f"| {model.name} | {sizes} | {warm / 1000:.1f} | {slowdown:.3f} | {start:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=["policy_mlp", "resnet50", "bert_base"])
    add("--rounds", type=int, default=9, metavar="N", help="turns that each program gets")
    add("--seconds", type=float, default=0.5, metavar="S", help="measuring time of one turn")
    args = parser.parse_args()
    for name in args.names:
        if name not in workloads.SMALL | workloads.LARGE:
            parser.error(f"no workload is named '{name}'")
    if min(args.rounds, args.seconds) <= 0:
        parser.error("--rounds and --seconds must be positive")

    print(HEADING, flush=True)
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Model(name), Path(folder), args.rounds, args.seconds), flush=True)


if __name__ == "__main__":
    main()
