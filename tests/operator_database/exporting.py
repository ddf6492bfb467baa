"""Turns an entry of op_db into archives, inputs and expected values. Runs in worker processes."""

import contextlib
import gc
import io
import logging
import random
import shutil
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from conformance.comparison import changed, dense_copy

from .cache import Entry, Part, Sample, Variant
from .growing import grower_of
from .invariants import INVARIANTS

# Export time grows faster than the number of inputs, and one failure retries a whole part.
SAMPLES_PER_PART = 64

ENTRIES = {entry.full_name: entry for entry in database.op_db}

# Entries that draw random numbers hide it by seeding and then restoring the generator.
database.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
torch.fx.config.do_not_emit_stack_traces = True
torch.set_num_threads(1)
warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)
gc.freeze()  # Spares every later collection a walk over the database.


@dataclass
class Evaluation:
    inputs: list[Tensor]
    outputs: list[Tensor]
    inputs_after: list[Tensor]


@dataclass
class Candidate:
    sample: Sample
    function: Callable[..., list[Tensor]]  # Of the sample's tensors alone.
    eager: Evaluation
    grow: Callable[[Tensor, list[int]], Tensor]


class Batch(torch.nn.Module):
    """Calls each candidate on its own inputs, and reports the ones that cannot be traced."""

    def __init__(self, candidates: list[Candidate], reject: Callable[[int], None]) -> None:
        super().__init__()
        # A closure, because export copies attributes and lifts the tensors in them.
        self.candidates, self.reject = lambda: candidates, reject

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs, remaining = [], iter(inputs)
        for candidate in self.candidates():
            arguments = [next(remaining) for _ in range(candidate.sample.inputs)]
            try:
                outputs += candidate.function(*arguments)
            except Exception:
                self.reject(candidate.sample.number)
        return tuple(outputs)


def names_by_dtype() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, entry in ENTRIES.items():
        for dtype in entry.supported_dtypes("cpu"):
            names.setdefault(str(dtype).removeprefix("torch."), []).append(name)
    return names


def export_entry(variant: Variant, name: str, folder: Path) -> Entry:
    left_out: Counter[str] = Counter()
    candidates = _collect(ENTRIES[name], variant, left_out)
    parts = []
    with contextlib.redirect_stderr(io.StringIO()):  # A failed export prints its partial graph.
        for first in range(0, len(candidates), SAMPLES_PER_PART):
            parts += _export(candidates[first : first + SAMPLES_PER_PART], variant.dynamic, folder)
    left_out["export fails"] = len(candidates) - sum(len(part.samples) for part in parts)
    return Entry(name, parts, dict(+left_out))


def _collect(entry, variant: Variant, left_out: Counter[str]) -> list[Candidate]:
    torch.manual_seed(0)
    sources = list(enumerate(entry.sample_inputs("cpu", getattr(torch, variant.dtype))))
    if variant.max_samples and len(sources) > variant.max_samples:
        # Neighbours differ in one argument, so the first few would be much alike.
        sources = sorted(random.Random(0).sample(sources, variant.max_samples))
    candidates = []
    for number, source in sources:
        arguments = source.input, source.args, source.kwargs
        function, inputs = _bind(_operator_of(entry), arguments)
        if any(x.layout != torch.strided for x in inputs):
            left_out["sparse input"] += 1
            continue
        generator = torch.get_rng_state()
        try:
            eager = _evaluate(function, inputs)
        except Exception:
            left_out["eager raises"] += 1
            continue
        is_random = not torch.equal(generator, torch.get_rng_state())
        deterministic = not is_random and not entry.has_nondeterministic_output
        sample = Sample(
            number, _describe(arguments), len(inputs), len(eager.outputs), deterministic
        )
        candidates.append(Candidate(sample, function, eager, grower_of(entry.full_name)))
    return candidates


def _operator_of(entry):
    invariants = INVARIANTS.get(entry.full_name)
    return (
        (lambda *args, **kwargs: invariants(*entry.op(*args, **kwargs))) if invariants else entry.op
    )


def _bind(operator, arguments) -> tuple[Callable[..., list[Tensor]], list[Tensor]]:
    """Splits a sample into its tensors and a function of them, so that none is a constant."""
    leaves, structure = tree_flatten(arguments)

    def function(*inputs: Tensor) -> list[Tensor]:
        remaining = iter(inputs)
        filled = [next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, structure)
        results = tree_leaves(operator(first, *args, **kwargs))
        return [_storable(result) for result in results if result is not None]

    return function, [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _storable(result) -> Tensor:
    """A safetensors file holds no Python numbers, and complex64 is its only complex type."""
    if isinstance(result, bool | torch.SymBool):
        return torch.scalar_tensor(result, dtype=torch.bool)
    if isinstance(result, int | torch.SymInt):
        return torch.scalar_tensor(result, dtype=torch.int64)
    if isinstance(result, float | torch.SymFloat):
        return torch.scalar_tensor(result, dtype=torch.float64)
    if result.dtype in (torch.complex32, torch.complex128):
        return torch.view_as_real(result.resolve_conj())
    return result


def _evaluate(function, inputs: list[Tensor]) -> Evaluation:
    before, after = [dense_copy(x) for x in inputs], [dense_copy(x) for x in inputs]
    with torch.no_grad():
        outputs = [dense_copy(y) for y in function(*after)]
    return Evaluation(before, outputs, after)


def _describe(arguments) -> str:
    def show(value) -> str:
        if isinstance(value, Tensor):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        if isinstance(value, tuple | list):
            return f"({', '.join(map(show, value))})"
        return repr(value)

    first, args, kwargs = arguments
    return ", ".join([*map(show, (first, *args)), *(f"{k}={show(v)}" for k, v in kwargs.items())])


def _export(candidates: list[Candidate], dynamic: bool, folder: Path) -> list[Part]:
    """Gives one part, unless a failure that names no sample has to be found by bisection."""
    if not candidates:
        return []
    samples = [candidate.sample for candidate in candidates]
    part = Part(folder / f"from{samples[0].number}", samples, calls=1)
    inputs = tuple(x for candidate in candidates for x in candidate.eager.inputs)
    shapes = {"inputs": tuple(_dynamic_sizes(x) for x in inputs)} if dynamic and inputs else None
    rejected: set[int] = set()
    try:
        program = torch.export.export(
            Batch(candidates, rejected.add), inputs, dynamic_shapes=shapes
        )
        if not rejected:
            part.folder.mkdir()
            torch.export.save(program, part.archive)
    except Exception:
        shutil.rmtree(part.folder, ignore_errors=True)
        if not rejected:
            half = len(candidates) // 2
            halves = (candidates[:half], candidates[half:]) if half else ()
            return [each for some in halves for each in _export(some, dynamic, folder)]
    if rejected:
        return _export([c for c in candidates if c.sample.number not in rejected], dynamic, folder)
    _write_call(part, 0, [candidate.eager for candidate in candidates])
    if shapes:
        _write_call(part, 1, _resize(program, candidates))
        part.calls = 2
    return [part]


def _dynamic_sizes(tensor: Tensor) -> dict[int, Dim]:
    return {axis: Dim.AUTO for axis, size in enumerate(tensor.shape) if size > 1}


def _resize(program: ExportedProgram, candidates: list[Candidate]) -> list[Evaluation]:
    """Doubles each sample's symbolic sizes, where eager and the archive's guards allow it."""
    traced = {node.name: node.meta.get("val") for node in program.graph.nodes}
    shapes = [traced[name].shape for name in program.graph_signature.user_inputs]
    check_guards = program.module()._guards_fn
    inputs = [x for candidate in candidates for x in candidate.eager.inputs]
    evaluations, first = [], 0
    for candidate in candidates:
        last = first + candidate.sample.inputs
        grown = [
            candidate.grow(x, axes) if (axes := _symbolic_axes(shape)) else x
            for x, shape in zip(inputs[first:last], shapes[first:last], strict=True)
        ]
        evaluation = candidate.eager
        if [x.shape for x in grown] != [x.shape for x in evaluation.inputs]:
            with contextlib.suppress(Exception):
                check_guards(*inputs[:first], *grown, *inputs[last:])
                evaluation = _evaluate(candidate.function, grown)
                candidate.sample.resized = True
        evaluations.append(evaluation)
        first = last
    return evaluations


def _symbolic_axes(traced_shape: torch.Size) -> list[int]:
    return [
        axis
        for axis, size in enumerate(traced_shape)
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number
    ]


def _write_call(part: Part, call: int, evaluations: list[Evaluation]) -> None:
    inputs = [x for each in evaluations for x in each.inputs]
    outputs = [y for each in evaluations for y in each.outputs]
    expected = {str(i): y for i, y in enumerate(outputs)}
    for i, after in enumerate(x for each in evaluations for x in each.inputs_after):
        if changed(inputs[i], after):
            expected[f"input.{i}"] = dense_copy(after)
    save_file({str(i): x for i, x in enumerate(inputs)}, part.inputs(call))
    save_file(expected, part.expected(call))
