"""Builds a model with Ingot and keeps it running in a C++ program, driver.cpp."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .artifacts import cached
from .models import Inputs
from .resident import peak_resident_bytes


def compiler() -> str:
    return os.environ.get("CXX", "c++")


def installation() -> Path:
    """The folder that holds Ingot's bin, include and lib."""
    return Path(shutil.which("ingot") or "ingot").resolve().parents[1]


def _driver() -> Path:
    source, include = Path(__file__).with_name("driver.cpp"), installation() / "include"

    def make(path: Path) -> None:
        options = "-std=c++20", "-O2", "-I", include
        subprocess.run([compiler(), *options, source, "-ldl", "-o", path], check=True)

    types = (include / "ingot" / "c_types.h").read_text()
    return cached("driver", make, source.read_text(), types, compiler())


class Build:
    """A run of `ingot build`, which goes on in the background until its report is needed."""

    def __init__(self, archive: Path, *flags: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.weights = Path(self._folder.name) / "weights"
        self._process = subprocess.Popen(
            ["ingot", "build", archive, "--standalone", *flags, "--weights-output", self.weights],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    @cached_property
    def _printed(self) -> tuple[str, str]:
        return self._process.communicate()

    def report(self) -> dict[str, str]:
        output, errors = self._printed
        if self._process.returncode != 0:
            raise RuntimeError(errors)
        return json.loads(output)

    def code(self) -> str:
        """The source, without the line that tells one weights file from another."""
        (source,) = Path(self.report()["library"]).parent.glob("*.cpp")
        return re.sub(r"kWeightsLayout = \{.*?\};", "", source.read_text(), flags=re.DOTALL)

    def uses_winograd(self) -> bool:
        return "winograd_convolution" in self.code()


# Every run compiles anew, and Ingot keeps builds by their source, so none can be out of date.
build = functools.cache(Build)


class Driver:
    """One process, with one runner. `inputs` may be those of several calls; the last is timed."""

    def __init__(self, built: Build, inputs: Inputs, threads: int) -> None:
        self.build, self._inputs, self._threads = built, inputs, threads
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> list[Tensor]:
        """Makes the calls once, and gives the outputs of the last."""
        report = self.build.report()
        command = _driver(), report["library"], report["prefix"], self.build.weights
        shapes = [" ".join(map(str, tensor.shape)) for tensor in self._inputs]
        with tempfile.TemporaryDirectory() as folder:
            for number, tensor in enumerate(self._inputs):
                Path(folder, f"input{number}").write_bytes(tensor.numpy().tobytes())
            self._process = subprocess.Popen(
                [*command, str(self._threads), *shapes],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            return [
                torch.frombuffer(
                    bytearray(Path(folder, f"output{number}").read_bytes()),
                    dtype=getattr(torch, dtype),
                ).reshape(shape)
                for number, (dtype, *shape) in enumerate(self._answer())
            ]

    def median_us(self, seconds: float) -> float:
        assert self._process
        print(seconds, file=self._process.stdin, flush=True)
        return float(self._answer())

    def peak_resident_bytes(self) -> int:
        assert self._process
        return peak_resident_bytes(self._process.pid)

    def _answer(self) -> Any:
        assert self._process and self._process.stdout
        line = self._process.stdout.readline()
        try:
            return json.loads(line)
        except ValueError:
            self.close()
            raise RuntimeError(f"the driver gave exit {self._process.returncode}: {line}") from None

    def close(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.communicate()
