"""A workload at chosen sizes, and the files that the contenders read it from."""

import functools
import inspect
import shutil
import subprocess
import sys
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.utils._pytree import tree_leaves

from . import everyday, further, ncnn_files, unseen, workloads
from .artifacts import NotRun, cached, cpu_field, cpu_model, cpu_seconds

Inputs = tuple[Tensor, ...]


class Axes(NamedTuple):
    """Which dimensions of an input may vary."""

    batch: int = 0
    length: int | None = None
    sides: tuple[int, ...] = ()  # Of an image.


# The modules that define models, besides workloads.py.
HOMES = (
    dict.fromkeys(unseen.UNSEEN, unseen)
    | dict.fromkeys(everyday.EVERYDAY, everyday)
    | dict.fromkeys(further.FURTHER, further)
)

# Any other model has one input, whose first dimension is the batch.
AXES = {
    "recommender": (Axes(0), Axes(1)),
    "audio_lstm": (Axes(0), Axes(1), Axes(1)),
    **dict.fromkeys(("minilm", "bert_base", "llama_prefill"), (Axes(0, 1), Axes(0, 1))),
    **dict.fromkeys(
        ("resnet18", "resnet50", "mobilenet_v3", "convnext_tiny"), (Axes(sides=(2, 3)),)
    ),
}
# Dynamic models are exported at sizes that no suite runs.
EXAMPLE_BATCH, EXAMPLE_LENGTH, EXAMPLE_SIDE = 2, 48, 256
TRIVIAL = ".trivial"  # Ends the name of a model's trivial form.


def resized(tensor: Tensor, axis: int, size: int) -> Tensor:
    """Cuts the tensor short, or extends it with copies that differ from each other."""
    copies = [tensor.roll(shift, -1) for shift in range(-(-size // tensor.shape[axis]))]
    return torch.cat(copies, axis).narrow(axis, 0, size).clone()


class Negations(torch.nn.Module):
    """Does next to nothing, with a given number of outputs."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(-x for x in inputs[: self.outputs])


@functools.cache
def _build(name: str) -> workloads.Workload:
    torch.set_num_threads(1)  # Batch statistics, and so weights, depend on the count.
    return HOMES.get(name, workloads).build(name)


class Model:
    """A module and the inputs that it is timed on."""

    def __init__(self, name: str, workload: workloads.Workload | None = None) -> None:
        self.name = name
        self.module, self.inputs = workload or _build(name)
        self.is_dynamic = False
        self.is_resized = False  # Then the peers get the files of its dynamic form.
        # What decides its files besides workloads.py.
        self.variant: tuple[object, ...] = ()
        if name in HOMES:
            self.variant = (inspect.getsource(HOMES[name]),)

    @property
    def axes(self) -> tuple[Axes, ...]:
        return AXES.get(self.name, (Axes(),))

    def at_batch(self, batch: int) -> Self:
        other = type(self)(self.name)
        pairs = zip(self.inputs, self.axes, strict=True)
        other.inputs = tuple(resized(x, axes.batch, batch) for x, axes in pairs)
        other.is_resized, other.variant = True, ("batch", batch, self.axes)
        return other

    def dynamic(self) -> Self:
        """The same inputs, for files that accept any batch, length and size of image."""
        other = type(self)(self.name)
        other.inputs, other.is_dynamic = self.inputs, True
        other.variant = ("dynamic", EXAMPLE_BATCH, EXAMPLE_LENGTH, EXAMPLE_SIDE, self.axes)
        return other

    def trivial(self) -> Self:
        """As many inputs and outputs, and next to no work."""
        other = type(self)(self.name)
        other.name, other.module = self.name + TRIVIAL, Negations(len(self.expected)).eval()
        other.variant = (inspect.getsource(Negations),)
        return other

    @cached_property
    def expected(self) -> list[Tensor]:
        return tree_leaves(self.module(*self.inputs))

    @cached_property
    def program(self) -> torch.export.ExportedProgram:
        if not self.is_dynamic:
            return torch.export.export(self.module, self.inputs)
        examples, shapes = [], torch.export.ShapesCollection()
        for tensor, axes in zip(_build(self.name)[1], self.axes, strict=True):
            sizes = {axes.batch: EXAMPLE_BATCH} | dict.fromkeys(axes.sides, EXAMPLE_SIDE)
            if axes.length is not None:
                sizes[axes.length] = EXAMPLE_LENGTH
            for axis, size in sizes.items():
                tensor = resized(tensor, axis, size)
            shapes[tensor] = dict.fromkeys(sizes, torch.export.Dim.DYNAMIC)
            examples.append(tensor)
        inputs = tuple(examples)
        dynamic = shapes.dynamic_shapes(self.module, inputs)
        return torch.export.export(self.module, inputs, dynamic_shapes=dynamic)

    def archive(self) -> Path:
        """The exported model, beside a safetensors file "inputs" that it accepts."""

        def make(path: Path) -> None:
            torch.export.save(self.program, path)
            save_file({str(i): x for i, x in enumerate(self.inputs)}, path.with_name("inputs"))

        return cached(f"{self.name}.pt2", make, *self.variant)

    def onnx_file(self) -> Path:
        if self.is_resized:
            return self.dynamic().onnx_file()

        def make(path: Path) -> None:
            try:
                torch.onnx.export(self.program, f=path, verbose=False)
            except torch.onnx.OnnxExporterError:
                raise NotRun("PyTorch cannot export the model to ONNX") from None

        versions = version("onnx"), version("onnxscript")
        return cached(f"{self.name}.onnx", make, *versions, *self.variant)

    def torchscript_file(self) -> Path:
        """A trace computes sizes from its inputs, so one serves every batch and length."""
        if self.is_resized or self.is_dynamic:
            return Model(self.name).torchscript_file()

        def make(path: Path) -> None:
            traced = torch.jit.trace(self.module, self.inputs, check_trace=False)
            torch.jit.save(torch.jit.freeze(traced), path)

        return cached(f"{self.name}.torchscript", make, *self.variant)

    def ncnn_file(self) -> Path:
        """Its description of the network, beside the weights."""

        def make(path: Path) -> None:
            traced, example = path.with_name("model.pt"), path.with_name("example")
            torch.jit.save(torch.jit.trace(self.module, self.inputs, check_trace=False), traced)
            torch.save((self.inputs, self.expected), example)
            command = [sys.executable, "-P", ncnn_files.__file__, str(traced), str(example)]
            converts = subprocess.run(command, capture_output=True, cwd=path.parent).returncode == 0
            for file in path.parent.iterdir():
                if not converts or file not in (path, path.with_suffix(".bin")):
                    shutil.rmtree(file) if file.is_dir() else file.unlink()

        if self.is_resized or self.is_dynamic:
            raise NotRun("it has no batches or dynamic sizes")
        file = cached(
            "model.ncnn.param", make, self.name, version("ncnn"), version("pnnx"), *self.variant
        )
        if not file.exists():
            raise NotRun("pnnx does not convert the model to one with the same outputs")
        return file

    def aotinductor_package(self, threads: int, may_compile: bool = True) -> Path:
        """Lies beside a file "cpu_seconds", with the time that compiling it took."""
        if self.is_resized:
            return self.dynamic().aotinductor_package(threads, may_compile)
        options = {"freezing": True, "cpp.threads": threads}

        def make(path: Path) -> None:
            if not may_compile:
                raise NotRun("its package had not been compiled")
            from torch._inductor import aoti_compile_and_package

            program, start = self.program, cpu_seconds()
            torch.set_num_threads(threads)
            aoti_compile_and_package(
                program, package_path=str(path), inductor_configs=dict(options)
            )
            path.with_name("cpu_seconds").write_text(str(cpu_seconds() - start))

        cpu = cpu_model(), cpu_field("flags"), cpu_field("Features")
        return cached(f"{self.name}.aoti.pt2", make, options, cpu, *self.variant)
