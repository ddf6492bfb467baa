"""Ingot and its peers, each set up in its fastest ordinary way for one model and thread count."""

import copy
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils._pytree import tree_leaves

from . import workloads
from .artifacts import cached, cpu_field, cpu_model
from .timing import median_us


class Model:
    """A workload, with the forms of it that several contenders or thread counts share."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.module, self.inputs = workloads.build(name)
        self.variant: tuple[object, ...] = ()  # What else decides the inputs.

    @cached_property
    def expected(self) -> list[Tensor]:
        return tree_leaves(self.module(*self.inputs))

    @cached_property
    def traced(self) -> Any:
        return torch.jit.trace(self.module, self.inputs, check_trace=False)

    def copy_module(self) -> torch.nn.Module:
        """Inductor's freezing may change a module's parameters."""
        return copy.deepcopy(self.module)

    def export(self) -> torch.export.ExportedProgram:
        return torch.export.export(self.copy_module(), self.inputs)

    def archive(self) -> Path:
        """The exported model, beside a safetensors file "inputs"."""

        def make(path: Path) -> None:
            torch.export.save(self.export(), path)
            save_file({str(i): x for i, x in enumerate(self.inputs)}, path.with_name("inputs"))

        return cached(f"{self.name}.pt2", make, *self.variant)


@dataclass
class Contender:
    outputs: Callable[[], list[Tensor]]
    median_us: Callable[[float], float]  # Takes the seconds to measure for.


def _in_process(call: Callable[[], object]) -> Contender:
    return Contender(
        lambda: [torch.as_tensor(output) for output in tree_leaves(call())],
        partial(median_us, call),
    )


def eager(model: Model, threads: int) -> Contender:
    return _in_process(partial(model.module, *model.inputs))


def torchscript(model: Model, threads: int) -> Contender:
    optimized = torch.jit.optimize_for_inference(torch.jit.freeze(model.traced))
    call = partial(optimized.forward, *model.inputs)
    for _ in range(2):  # The executor profiles its first calls, and only then fuses.
        call()
    return _in_process(call)


def aotinductor(model: Model, threads: int) -> Contender:
    from torch._inductor import aoti_compile_and_package, aoti_load_package

    options = {"freezing": True, "cpp.threads": threads}

    def make(path: Path) -> None:
        aoti_compile_and_package(
            model.export(), package_path=str(path), inductor_configs=dict(options)
        )

    cpu = cpu_model(), cpu_field("flags"), cpu_field("Features")
    package = cached(f"{model.name}.aoti.pt2", make, options, cpu)
    # The loader itself, without the wrapper that parses the pytree specification on every call.
    loader = aoti_load_package(str(package), run_single_threaded=True).loader
    return _in_process(partial(loader.run, list(model.inputs)))


def onnxruntime(model: Model, threads: int) -> Contender:
    import onnxruntime as ort

    def make(path: Path) -> None:
        torch.onnx.export(model.copy_module(), model.inputs, path, verbose=False)

    file = cached(f"{model.name}.onnx", make, version("onnx"), version("onnxscript"))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    session = ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    feed = {name: x.numpy() for name, x in zip(names, model.inputs, strict=True)}
    return _in_process(partial(session.run, [each.name for each in session.get_outputs()], feed))


def ingot(model: Model, threads: int, *flags: str) -> Contender:
    archive = model.archive()

    def command(verb: str, *options: object) -> str:
        common = archive, "--standalone", "--threads", threads, "--input", archive.parent / "inputs"
        words = [str(word) for word in ("ingot", verb, *common, *flags, *options)]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"ingot {verb} gave exit {done.returncode}: {done.stderr}")
        return done.stdout

    def outputs() -> list[Tensor]:
        with tempfile.TemporaryDirectory() as folder:
            command("run", "--output", Path(folder) / "outputs")
            tensors = load_file(Path(folder) / "outputs")
            return [tensors[str(i)].clone() for i in range(len(tensors))]

    def measure(seconds: float) -> float:
        return float(json.loads(command("bench", "--json", "--seconds", seconds))["median_us"])

    return Contender(outputs, measure)


SetUp = Callable[[Model, int], Contender]
PEERS: dict[str, SetUp] = {
    "eager": eager,
    "torchscript": torchscript,
    "aotinductor": aotinductor,
    "onnxruntime": onnxruntime,
}
CONTENDERS: dict[str, SetUp] = {"ingot": ingot, **PEERS}
