"""Has the `ingot` command build a program, and loads the result."""

import ctypes
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from ingot._archive import Archive
from ingot._c_api import Library, Weights
from ingot._command import Sources, run_ingot
from ingot._errors import CompileError
from ingot._export import export
from ingot._model import Model
from ingot._program import Program, read_programs
from ingot._signature import Signature

Text = str | os.PathLike[str]


def compile(
    program: torch.nn.Module | Archive | ExportedProgram | Mapping[str, ExportedProgram] | Text,
    inputs: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    threads: int = 1,
    seed: int = 0,
    standalone: bool = False,
    precision: str = "archive",
    keep: str | Iterable[str] = (),
    cache_precision: str = "archive",
    calibrate: Text | Iterable[Text] = (),
    max_error: float | None = None,
    kernels: Text | Iterable[Text] = (),
    kernel_flags: str | Iterable[str] = (),
    op_libraries: Text | Iterable[Text] = (),
    share_state: str | Iterable[str] = (),
    separate_state: str | Iterable[str] = (),
    options: Iterable[str] = (),
) -> Model:
    """Compiles a module, an exported program, several by the names of their methods, or an archive.

    A module takes `inputs`, `kwargs` and `dynamic_shapes`, as `export` does.
    `threads` serve each call, and 0 means one for each CPU. `seed` decides the model's random
    numbers. The rest are options of `ingot compile`, and `options` holds any others.
    """
    if isinstance(program, torch.nn.Module):
        if inputs is None and kwargs is None:
            raise TypeError(
                "expected sample inputs too, or the result of torch.export.export, "
                f"not {type(program).__name__} alone"
            )
        program = export(
            program, () if inputs is None else inputs, kwargs, dynamic_shapes=dynamic_shapes
        )
    elif not (inputs is None and kwargs is None and dynamic_shapes is None):
        raise TypeError("only a module takes inputs, kwargs and dynamic_shapes")
    op_libraries = _each(op_libraries)
    flags = [*options, "--standalone"] if standalone else [*options]
    for flag, values in {
        "--precision": () if precision == "archive" else precision,
        "--keep": keep,
        "--cache-precision": () if cache_precision == "archive" else cache_precision,
        "--calibrate": calibrate,
        "--max-error": () if max_error is None else str(max_error),
        "--kernels": kernels,
        "--kernel-flag": kernel_flags,
        "--op-library": op_libraries,
        "--share-state": share_state,
        "--separate-state": separate_state,
    }.items():
        flags += [f"{flag}={value}" for value in _each(values)]

    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        archive, weights_file = Path(folder, "model.pt2"), Path(folder, "model.weights")
        exported: dict[str, ExportedProgram] = {}
        if isinstance(program, str | os.PathLike):
            archive = Path(program)
        else:
            if not isinstance(program, Archive):
                program = Archive(
                    dict(program) if isinstance(program, Mapping) else {"forward": program}
                )
            exported = program.programs
            program.save(archive)
        built = json.loads(
            run_ingot("build", archive, [f"--weights-output={weights_file}", *flags])
        )
        for path in op_libraries:
            torch.ops.load_library(path)
        weights = Weights(_load_library(built), weights_file)
        programs = read_programs(archive)
        sources = Sources(archive, flags)

    for warning in built["warnings"]:
        warnings.warn(warning, stacklevel=2)
    if list(exported) in ([], ["forward"]) and len(programs) == 1:
        programs = {"forward": programs.popitem()[1]}
    return Model(weights, _signatures(weights.library, programs, exported), threads, seed, sources)


def _each(values: Text | Iterable[Text]) -> list[str]:
    many = [values] if isinstance(values, str | os.PathLike) else values
    return [os.fspath(value) for value in many]


def _load_library(built: Mapping[str, Any]) -> Library:
    if built["libtorch"] is not None:
        if built["libtorch"].split(".")[:2] != torch.__version__.split(".")[:2]:
            raise CompileError(
                f"the model calls libtorch {built['libtorch']}, which Ingot was built with, but "
                f"this is PyTorch {torch.__version__}"
            )
        # The library looks for libtorch in the process, where Python has loaded it privately.
        ctypes.CDLL("libtorch_cpu.so", mode=os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    try:
        return Library(built["library"], built["prefix"])
    except OSError as error:
        raise CompileError(f"cannot load the built model: {error}") from error


def _signatures(
    library: Library, programs: Mapping[str, Program], exported: Mapping[str, ExportedProgram]
) -> dict[str, Signature]:
    methods = library.info.methods[: library.info.method_count]
    # The compiler calls an only method "forward", whatever its name in the archive.
    names = list(programs) if len(programs) == 1 else [method.name.decode() for method in methods]
    signatures = {}
    for number, name in enumerate(names):
        # An exported program also has the classes that an archive cannot name.
        call = exported[name].module_call_graph[0].signature if exported else None
        arguments, result = (call.in_spec, call.out_spec) if call else programs[name].trees()
        signatures[name] = Signature(programs[name], arguments, result, number, methods[number])
    return signatures
