"""Runs cached entries through `ingot` and compares the results with eager PyTorch's."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from conformance.comparison import assert_close, magnitude

from .cache import Entry, Part
from .history import digest_files, digest_surroundings
from .joining import can_join, join

# Each element must be within RELATIVE of its own size, plus ABSOLUTE of the tensor's largest
# magnitude (or of 1), which allows for cancellation.
RELATIVE, ABSOLUTE = 1e-4, 1e-5
# Their factors for other types. Eager rounds to 8 bits after each operator, and Ingot does not.
FLOAT64_FACTOR, BFLOAT16_FACTOR = 1e-3, 400
TIMEOUT_SECONDS = 600


@dataclass
class Settings:
    jobs: int = 1
    samples_per_build: int = 128
    run_native: bool = True
    run_libtorch: bool = True


@dataclass
class Trial:
    """What has been learned about one part."""

    part: Part
    refusal: str = ""  # Why --standalone refused it, if it did.
    digest: str = ""  # Of all that its results depend on, if it compiled with --standalone.
    ran: bool = False  # In this run, or in an earlier one with the same digest.
    failures: list[str] = field(default_factory=list)

    @property
    def blockers(self) -> set[str]:
        return set(re.findall(r"^  (\w+(?:\.\w+)+)", self.refusal, re.MULTILINE))


class IngotError(Exception):
    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(message)
        self.status = status


def run_entries(
    entries: list[Entry],
    settings: Settings,
    matched: dict[str, str],
    progress: Callable[[str], None] = lambda text: None,
) -> dict[str, list[Trial]]:
    """Compiles each part alone, which is quick and says what blocks it; then builds in groups.

    `matched` has the digests of parts that are known to match, and is brought up to date.
    """
    trials = {entry.name: [Trial(part) for part in entry.parts] for entry in entries}
    pending = [trial for each in trials.values() for trial in each]
    with ThreadPoolExecutor(settings.jobs) as workers:
        classify = partial(_classify, surroundings=digest_surroundings())
        for done, trial in enumerate(workers.map(classify, pending), 1):
            trial.ran = matched.get(str(trial.part.folder)) == trial.digest
            progress(f"compiled {done} of {len(pending)} archives")
        pending = [trial for trial in pending if not trial.ran and not trial.failures]
        groups = []
        for libtorch, wanted in enumerate((settings.run_native, settings.run_libtorch)):
            alike = [trial for trial in pending if wanted and bool(trial.refusal) == libtorch]
            groups += _group(alike, settings.samples_per_build)
        for done, _ in enumerate(workers.map(_run_or_bisect, groups), 1):
            for trial in groups[done - 1]:
                if trial.digest and not trial.failures:
                    matched[str(trial.part.folder)] = trial.digest
            progress(f"built and ran {done} of {len(groups)} groups")
    return trials


def _ingot(*arguments: str | Path) -> None:
    try:
        done = subprocess.run(
            ["ingot", *arguments], capture_output=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise IngotError(None, f"no result after {TIMEOUT_SECONDS} s") from error
    if done.returncode != 0:
        raise IngotError(done.returncode, f"exit {done.returncode}: {done.stderr.strip()}")


def _classify(trial: Trial, surroundings: str) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        try:
            _ingot("compile", trial.part.archive, "-o", folder, "--standalone")
            trial.digest = digest_files(Path(folder), seed=surroundings)
        except IngotError as error:
            if error.status == 1:
                trial.refusal = str(error)
            if not trial.blockers:
                trial.failures.append(f"{trial.part.archive}: {error}")
    return trial


def _group(trials: list[Trial], samples_per_build: int) -> Iterator[list[Trial]]:
    group, size = [], 0
    for trial in trials:
        if not can_join(trial.part):
            yield [trial]
            continue
        if group and size + len(trial.part.samples) > samples_per_build:
            yield group
            group, size = [], 0
        group.append(trial)
        size += len(trial.part.samples)
    if group:
        yield group


def _run_or_bisect(group: list[Trial]) -> None:
    try:
        with tempfile.TemporaryDirectory() as folder:
            _run(group, Path(folder))
    except (IngotError, SafetensorError, FileNotFoundError) as error:
        if len(group) == 1:
            group[0].failures.append(f"{group[0].part.archive}: {error}")
            return
        _run_or_bisect(group[: len(group) // 2])
        _run_or_bisect(group[len(group) // 2 :])
        if not any(trial.failures for trial in group):
            group[0].failures.append(f"fails only when joined with other entries: {error}")


def _run(group: list[Trial], folder: Path) -> None:
    parts = [trial.part for trial in group]
    archive, inputs = parts[0].archive, [parts[0].inputs(call) for call in range(parts[0].calls)]
    if len(parts) > 1:
        archive, inputs = folder / "model.pt2", [folder / "inputs"]
        join(parts, archive)
        files = [load_file(part.inputs(0)) for part in parts]
        joined = [file[str(i)] for file in files for i in range(len(file))]
        save_file({str(i): x for i, x in enumerate(joined)}, inputs[0])

    options = [] if group[0].refusal else ["--standalone"]
    for call, path in enumerate(inputs):
        options += ["--input", path, "--output", folder / f"outputs{call}"]
    _ingot("run", archive, *options)

    for call in range(len(inputs)):
        got, first_input, first_output = load_file(folder / f"outputs{call}"), 0, 0
        for trial in group:
            trial.ran = True
            trial.failures += _compare(trial.part, call, got, first_input, first_output)
            first_input += sum(sample.inputs for sample in trial.part.samples)
            first_output += sum(sample.outputs for sample in trial.part.samples)


def _compare(
    part: Part, call: int, got: dict[str, Tensor], first_input: int, first_output: int
) -> Iterator[str]:
    """Yields a message for each sample that is wrong. The part's tensors start at `first_*`."""
    expected, given = load_file(part.expected(call)), load_file(part.inputs(call))
    inputs = outputs = range(0)
    for sample in part.samples:
        inputs = range(inputs.stop, inputs.stop + sample.inputs)
        outputs = range(outputs.stop, outputs.stop + sample.outputs)
        pairs = {
            f"output {i - outputs.start}": (got.get(str(first_output + i)), expected[str(i)])
            for i in outputs
        }
        for i in inputs:
            after = got.get(f"input.{first_input + i}", given[str(i)])
            pairs[f"input {i - inputs.start}"] = after, expected.get(f"input.{i}", given[str(i)])
        types = {wanted.dtype for _, wanted in pairs.values() if wanted.is_floating_point()}
        factor = BFLOAT16_FACTOR if torch.bfloat16 in types else 1
        factor = FLOAT64_FACTOR if types == {torch.float64} else factor
        try:
            for label, (actual, wanted) in pairs.items():
                _compare_tensor(label, actual, wanted, factor if sample.deterministic else None)
        except AssertionError as error:
            resized = ", sizes doubled" if call and sample.resized else ""
            message = " ".join(str(error).split())
            yield f"sample {sample.number} ({sample.description}{resized}): {message}"


def _compare_tensor(label: str, got: Tensor | None, want: Tensor, factor: float | None) -> None:
    """Without a factor for the tolerances, it compares only types and shapes."""
    if got is None:
        raise AssertionError(f"{label} is missing")
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise AssertionError(
            f"{label} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        )
    if factor and not got.equal(want):
        assert_close(
            label, got, want, RELATIVE * factor, ABSOLUTE * factor * max(magnitude(want), 1.0)
        )
