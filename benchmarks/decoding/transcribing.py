"""The transcribe sample beside Transformers' `generate`, on one spoken sentence."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from samples.transcribe import export as sample
from samples.transcribe.reference import Reference, speak

from ..artifacts import cached
from ..report import ratio_text, rows_text
from ..timing import wait_until_idle

SENTENCE = "The small boat left the harbor before sunrise, and it did not return until the evening."
ROUNDS, REPEATS = 3, 3


def _build(folder: Path) -> Path:
    source = Path(sample.__file__)
    exported = cached("whisper.pt2", lambda path: sample.main(path.parent), source.read_text())
    for file in exported.parent.iterdir():
        (folder / file.name).symlink_to(file)
    configure = "cmake", "-S", source.parent, "-B", folder, "-DCMAKE_BUILD_TYPE=Release"
    for command in configure, ("cmake", "--build", folder):
        subprocess.check_output(command)
    return folder / "transcribe"


def _run_sample(program: Path, sound: Path, threads: int) -> list[str]:
    command = [str(program), "--threads", str(threads), *[str(sound)] * REPEATS]
    return subprocess.check_output(command, encoding="utf-8").splitlines()


def _seconds_each(transcribe: Callable[[], list[str]], expected: str) -> float:
    wait_until_idle()
    start = time.perf_counter()
    texts = transcribe()
    if texts != [expected] * REPEATS:
        raise RuntimeError(f"expected {expected!r}, but got {texts}")
    return (time.perf_counter() - start) / REPEATS


def speeds() -> str:
    reference, rows = Reference(), []
    with tempfile.TemporaryDirectory() as folder:
        program, sound = _build(Path(folder)), speak(SENTENCE, Path(folder, "sentence.wav"))
        expected = reference.transcribe(sound)
        for threads in 1, 2:
            torch.set_num_threads(threads)
            contenders = (
                partial(_run_sample, program, sound, threads),
                lambda: [reference.transcribe(sound) for _ in range(REPEATS)],
            )
            turns = [[_seconds_each(each, expected) for each in contenders] for _ in range(ROUNDS)]
            ours, theirs = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
            rows.append([str(threads), f"{ours:,.0f}", f"{theirs:,.0f}", ratio_text(theirs / ours)])
    titles = ["Threads", "Ingot", "`generate`", "Speed over `generate`"]
    return "\n".join([f'Milliseconds to give "{expected}":', "", *rows_text(titles, rows)])
