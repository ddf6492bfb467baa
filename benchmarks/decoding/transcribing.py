"""The transcribe sample beside Transformers' `generate`, on one spoken sentence."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import torch

from samples.transcribe import export as sample
from samples.transcribe.reference import Reference, speak

from ..artifacts import cached
from ..report import rows_text
from .turns import compare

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
            rows.append([str(threads), *compare(contenders, [expected] * REPEATS, ROUNDS, REPEATS)])
    titles = ["Threads", "Ingot", "`generate`", "Speed over `generate`"]
    return "\n".join([f'Milliseconds to give "{expected}":', "", *rows_text(titles, rows)])
