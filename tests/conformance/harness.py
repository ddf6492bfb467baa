"""Exports a model with torch.export's defaults, runs it through `ingot`, and compares each call."""

import copy
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from .comparison import assert_close, changed, dense_copy, magnitude, scalars, tensors
from .targets import CPU, NO_DEVICE, Target

Call = tuple[Any, ...]


@dataclass
class Case:
    model: torch.nn.Module
    calls: list[Call]  # Run in order on one state; the first is the export example.
    dynamic: Any = None  # torch.export's dynamic_shapes.
    tolerance: float = 1e-4  # For float32, of the largest expected magnitude.
    refused: Call | None = None  # One more call, which must end in an error message.
    libtorch: bool = False  # Whether the generated code may call libtorch.
    options: Sequence[str] = ()  # More options for `ingot run`.
    changed_by_decomposing: str = ""  # How run_decompositions() makes it another program, if so.


class Function(torch.nn.Module):
    """Wraps a plain function as a module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


class DecompositionError(Exception):
    """PyTorch itself cannot decompose the program faithfully, or cannot save the result."""


def case(function: Callable[..., Any], *inputs: Any, **settings: Any) -> Callable[[], Case]:
    """The case of one call of a plain function. `settings` are further fields of Case."""
    return lambda: Case(Function(function), [inputs], **settings)


def check(case: Case, folder: Path, decompose: bool = False, target: Target = CPU) -> None:
    """Raises AssertionError unless Ingot does what eager does. Leaves its files in `folder`."""
    save(case, folder / "model.pt2", decompose)
    check_archive(case, folder, target)


def check_archive(case: Case, folder: Path, target: Target) -> None:
    """As `check`, with the archive that it has left in `folder`."""
    model = copy.deepcopy(case.model).eval()
    done = _run(case, case.calls, folder, "call", target)
    if not target.has_device:
        # The model looks for a device only once it has been built, and every symbol resolved.
        if done.returncode != 1 or not re.search(NO_DEVICE, done.stderr):
            raise AssertionError(_describe(done))
        return
    if done.returncode != 0:
        raise AssertionError(_describe(done))
    for number, call in enumerate(case.calls):
        got = load_file(folder / f"call{number}.out.safetensors")
        _compare_call(f"call {number}", got, model, call, case.tolerance)
    if case.refused is not None:
        done = _run(case, [case.refused], folder, "refused", target)
        if done.returncode != 1 or not done.stderr or "internal error" in done.stderr:
            raise AssertionError(f"a bad call must give exit 1 and a message: {_describe(done)}")


def save(case: Case, path: Path, decompose: bool) -> None:
    model, example = copy.deepcopy(case.model).eval(), copy.deepcopy(case.calls[0])
    program = torch.export.export(model, example, dynamic_shapes=case.dynamic)
    if not decompose:
        torch.export.save(program, path)
        return
    if case.changed_by_decomposing:
        raise DecompositionError(case.changed_by_decomposing)
    try:
        torch.export.save(program.run_decompositions(), path)
    except Exception as error:
        raise DecompositionError(repr(error)[:200]) from error


def _run(
    case: Case, calls: list[Call], folder: Path, stem: str, target: Target
) -> subprocess.CompletedProcess:
    if target.run:
        return target.run(case.options, calls, folder, stem)
    command = [*target.wrapper, "ingot", "run", str(folder / "model.pt2")]
    command += [*target.options, *case.options]
    if not case.libtorch:
        command.append("--standalone")
    for number, call in enumerate(calls):
        inputs, outputs = (folder / f"{stem}{number}.{end}.safetensors" for end in ("in", "out"))
        save_file({str(i): dense_copy(x) for i, x in enumerate(tensors(call))}, inputs)
        command += ["--input", str(inputs), "--output", str(outputs)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=600, env=target.environment
    )


def _describe(done: subprocess.CompletedProcess) -> str:
    output = done.stderr + done.stdout  # compute-sanitizer reports on the second.
    return f"exit {done.returncode} from {shlex.join(done.args)}\n{output[:4000]}"


def _compare_call(label: str, got: dict, model: torch.nn.Module, call: Call, tolerance: float):
    inputs = copy.deepcopy(call)
    with torch.no_grad():
        outputs = model(*inputs)
    want = {str(i): y for i, y in enumerate(tensors(outputs))}
    want |= {f"scalar.{i}": y for i, y in enumerate(scalars(outputs))}
    for i, (before, after) in enumerate(zip(tensors(call), tensors(inputs), strict=True)):
        # A write may leave the values as they were, so an input can come back unchanged.
        if changed(before, after) or f"input.{i}" in got:
            want[f"input.{i}"] = after
    if got.keys() != want.keys():
        raise AssertionError(f"{label} gave the tensors {sorted(got)}, not {sorted(want)}")
    for key, tensor in want.items():
        expected = dense_copy(tensor)
        # A Python float may come from a float32 tensor.
        is_double = expected.dtype in (torch.float64, torch.complex128) and "scalar" not in key
        absolute = magnitude(expected) * tolerance * (1e-6 if is_double else 1)
        assert_close(f"tensor {key} of {label}", got[key], expected, 0.0, absolute)
