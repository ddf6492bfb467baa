"""Keeps exported and compiled models on disk, keyed by everything that shapes them."""

import hashlib
import os
import platform
import re
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from . import workloads

# These define the models and export them.
MODEL_PACKAGES = ("torch", "torchvision", "transformers")


class NotRun(Exception):
    """Says why a contender is left out, which is no failure."""


def cpu_field(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def cpu_model() -> str:
    if name := cpu_field("model name"):
        # Virtual machines often give only a brand.
        return f"{name} (family {cpu_field('cpu family')}, model {cpu_field('model')})"
    return f"{platform.machine()} (part {cpu_field('CPU part')})"


def cpu_seconds() -> float:
    """The time that this process and its finished children have spent computing."""
    return sum(os.times()[:4])


def cached(file_name: str, make: Callable[[Path], object], *key: object) -> Path:
    """The file's path. `make` writes it, with any files beside it, the first time."""
    models = Path(workloads.__file__).read_text(), [version(name) for name in MODEL_PACKAGES]
    digest = hashlib.sha256(repr((models, key)).encode()).hexdigest()[:12]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "ingot" / "benchmarks" / f"{file_name}-{digest}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staging = Path(scratch) / "files"
            staging.mkdir()
            make(staging / file_name)
            staging.rename(folder)
    return folder / file_name
