"""Times Ingot on a GPU beside eager PyTorch and AOTInductor, each as a CUDA Graph."""

import argparse
import contextlib
import copy
import functools
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from multiprocessing import get_context
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.utils._pytree import tree_leaves

from . import report, workloads
from .artifacts import cached
from .contenders import Contender
from .costs import ingot_command
from .measuring import TOLERANCE, Result, measure
from .models import Model
from .timing import median_us

DEVICE = "cuda"
# TF32 keeps 10 bits of each operand, and deep networks compound that.
TF32_TOLERANCE = 5e-2


def allow_tf32(is_allowed: bool) -> None:
    """PyTorch's default allows it for convolutions but not for products."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed


class BatchedModel(Model):
    """A workload with `batch` different inputs. Ingot exports it from the CPU."""

    def __init__(self, name: str, batch: int, tf32: bool) -> None:
        super().__init__(name)
        self.inputs = tuple(torch.cat([x.roll(i, -1) for i in range(batch)]) for x in self.inputs)
        self.variant = (batch,)
        self.tf32 = tf32

    @cached_property
    def on_device(self) -> tuple[torch.nn.Module, tuple[Tensor, ...]]:
        return copy.deepcopy(self.module).to(DEVICE), tuple(x.to(DEVICE) for x in self.inputs)

    @cached_property
    def expected(self) -> list[Tensor]:
        module, inputs = self.on_device
        allow_tf32(False)
        outputs = [output.cpu() for output in tree_leaves(module(*inputs))]
        allow_tf32(self.tf32)
        return outputs


def _keep(_owner: object) -> None:
    pass


def _captured(call: Callable[[], object]) -> Contender:
    """As in `ingot bench`, the inputs are on the device and a call ends when its work has."""
    warming = torch.cuda.Stream()
    with torch.cuda.stream(warming):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = tree_leaves(call())

    def timed() -> None:
        graph.replay()
        torch.cuda.synchronize()

    def outputs() -> list[Tensor]:
        timed()
        return [x.cpu() for x in results]

    # The graph holds only the addresses of what `call` owns.
    return Contender(outputs, partial(median_us, timed), close=partial(_keep, call))


def eager(model: BatchedModel, threads: int) -> Contender:
    module, inputs = model.on_device
    return _captured(partial(module, *inputs))


def aotinductor(model: BatchedModel, threads: int) -> Contender:
    from torch._inductor import aoti_compile_and_package, aoti_load_package

    inputs = model.on_device[1]

    def make(path: Path) -> None:
        program = torch.export.export(copy.deepcopy(model.module).to(DEVICE), inputs)
        options = {"freezing": True}
        aoti_compile_and_package(program, package_path=str(path), inductor_configs=options)

    package = cached(f"{model.name}.aoti.pt2", make, device_name(), model.variant, model.tf32)
    loader = aoti_load_package(str(package), run_single_threaded=True).loader
    return _captured(partial(loader.run, list(inputs)))


def ingot(model: BatchedModel, threads: int) -> Contender:
    flags = "--target", "cuda", *["--tf32"] * model.tf32

    @functools.cache
    def outputs() -> list[Tensor]:
        with tempfile.NamedTemporaryFile() as file:
            ingot_command("run", model, *flags, "--output", file.name)
            tensors = load_file(file.name)
            return [tensors[str(i)].clone() for i in range(len(tensors))]

    def turn(seconds: float) -> float:
        printed = ingot_command("bench", model, *flags, "--json", "--seconds", seconds)
        return float(json.loads(printed)["median_us"])

    return Contender(outputs, turn)


def build_without_gpu(model: BatchedModel) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = "--target", "cuda", "--standalone", "--single-file", "--name", "model"
        subprocess.run(["ingot", "compile", model.archive(), *options, "-o", folder], check=True)
        subprocess.run(
            ["nvcc", "-std=c++17", "-arch=sm_90", "-c", "model.cu"], cwd=folder, check=True
        )


PEERS = {"eager": eager, "aotinductor": aotinductor}


def device_name() -> str:
    return torch.cuda.get_device_name()


@dataclass
class Turns:
    """Each model has a process. They prepare some at a time, and are then timed one at a time."""

    preparing: AbstractContextManager[object]
    prepared: threading.Barrier
    timing: AbstractContextManager[object]


def run(args: argparse.Namespace, turns: Turns, name: str) -> list[Result]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.backends.cudnn.benchmark = True
    allow_tf32(args.tf32)
    chosen = {"ingot": ingot} | {peer: PEERS[peer] for peer in args.peers}
    contenders = {title: functools.cache(set_up) for title, set_up in chosen.items()}
    tolerance = TF32_TOLERANCE if args.tf32 else TOLERANCE
    with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
        try:
            with turns.preparing:
                model = BatchedModel(name, args.batch, args.tf32)
                # With one thread, every process would be held to the same core.
                measure(model, 2, contenders, 0, args.seconds, tolerance)
                print(f"prepared {name}", flush=True)
        finally:
            turns.prepared.wait()
        with turns.timing:
            results = measure(model, 1, contenders, args.rounds, args.seconds, tolerance)
            print(report.table({name: results})[-1], flush=True)  # In case time runs out.
            return results


def summary(rows: dict[str, list[Result]], peers: list[str]) -> str:
    ratios = [
        ratio
        for row in rows.values()
        if (ratio := report.speedup([each for each in row if each.contender in ("ingot", *peers)]))
    ]
    mean = f"{statistics.geometric_mean(ratios):.2f}x" if ratios else "none"
    over = report.TITLES[peers[0]] if len(peers) == 1 else "the faster peer"
    return f"- Geometric mean over {over}, {len(ratios)} of {len(rows)} models: {mean}"


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=list(workloads.LARGE), help="of workloads")
    add("--batch", type=int, default=1, metavar="N", help="copies of a workload's own batch")
    add("--tf32", action="store_true", help="allow TF32 in every contender")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--rounds", type=int, default=3, metavar="N", help="turns that each contender gets")
    add("--seconds", type=float, default=0.3, metavar="S", help="measuring time of one turn")
    add("--jobs", type=int, default=1, metavar="N", help="models to compile at once, beforehand")
    add("--build-only", action="store_true", help="only build Ingot's models, which needs no GPU")
    args = parser.parse_args(words)
    for name in args.names:
        if name not in workloads.LARGE | workloads.SMALL:
            parser.error(f"no workload is named '{name}'")
    if min(args.batch, args.rounds, args.seconds, args.jobs) <= 0:
        parser.error("--batch, --rounds, --seconds and --jobs must be positive")
    return args


def main(words: list[str]) -> int:
    args = parse_arguments(words)
    if args.build_only:
        for name in args.names:
            build_without_gpu(BatchedModel(name, args.batch, args.tf32))
        return 0
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    context, count = get_context("spawn"), len(args.names)
    with context.Manager() as shared, ProcessPoolExecutor(count, context) as pool:
        turns = Turns(shared.Semaphore(args.jobs), shared.Barrier(count), shared.Lock())
        rows = dict(zip(args.names, pool.map(partial(run, args, turns), args.names), strict=True))
    setting = f"batch {args.batch}, TF32 {'on' if args.tf32 else 'off'}"
    print(f"Median microseconds per call on {device_name()}, {setting}:\n")
    races = [[peer] for peer in args.peers] + [args.peers] * (len(args.peers) > 1)
    print(*report.table(rows), "", *(summary(rows, peers) for peers in races), sep="\n")
    failed = [result for row in rows.values() for result in row if result.failure]
    for each in failed:
        print(f"{each.contender} failed on {each.model}: {each.failure}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
