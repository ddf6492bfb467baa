"""The on-disk form of exported entries, which lets a run skip op_db and torch.export."""

import contextlib
import json
import multiprocessing
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from itertools import repeat
from pathlib import Path

import torch

# Raise this whenever the files, or the way that samples become files, change.
FORMAT = 1
GRAPH = "model/models/model.json"  # Its name in every archive.


@dataclass(frozen=True)
class Variant:
    """Which samples are taken, and how they are exported."""

    dtype: str = "float32"
    dynamic: bool = False
    max_samples: int | None = None

    @property
    def folder(self) -> Path:
        name = self.dtype + "-dynamic" * self.dynamic
        return root() / (f"{name}-max{self.max_samples}" if self.max_samples else name)


@dataclass
class Sample:
    number: int  # Its position among the entry's samples in op_db.
    description: str
    inputs: int
    outputs: int
    deterministic: bool  # If not, only the types and shapes of its results are compared.
    resized: bool = False  # Whether the second call gives it other sizes.


@dataclass
class Part:
    """A folder with one archive of several samples, and each call's inputs and expected values."""

    folder: Path
    samples: list[Sample]
    calls: int

    @property
    def archive(self) -> Path:
        return self.folder / "model.pt2"

    @property
    def graph_text(self) -> str:
        with zipfile.ZipFile(self.archive) as archive:
            return archive.read(GRAPH).decode()

    def inputs(self, call: int) -> Path:
        return self.folder / f"inputs{call}.safetensors"

    def expected(self, call: int) -> Path:
        return self.folder / f"expected{call}.safetensors"


@dataclass
class Entry:
    name: str
    parts: list[Part]
    left_out: dict[str, int]  # How many samples each reason kept out.

    @property
    def samples(self) -> list[Sample]:
        return [sample for part in self.parts for sample in part.samples]

    @property
    def operators(self) -> set[str]:
        """The overloads in its exported graphs, such as aten.add.Tensor."""
        pattern = re.compile(r'"target": ?"(?:torch\.ops\.)?([^"]+)"')
        return {name for part in self.parts for name in pattern.findall(part.graph_text)}


def root() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "ingot" / "operator_database" / f"torch-{torch.__version__}-format{FORMAT}"


def entry_names(dtype: str) -> list[str]:
    """The entries that PyTorch has on the CPU for this type."""
    folder = root() / "names"
    if not folder.exists():
        with _workers(1) as workers:
            workers.submit(_store_names, folder).result()
    return json.loads((folder / "names.json").read_text())[dtype]


def fill(variant: Variant, names: list[str], jobs: int) -> Iterator[str]:
    """Exports the entries that the cache lacks, and yields each name as it is done."""
    missing = [name for name in names if not (variant.folder / name).exists()]
    with _workers(jobs) as workers:
        yield from workers.map(_store_entry, repeat(variant), missing)


def load(variant: Variant, name: str) -> Entry:
    folder = variant.folder / name
    stored = json.loads((folder / "entry.json").read_text())
    parts = [
        Part(folder / part["folder"], [Sample(**each) for each in part["samples"]], part["calls"])
        for part in stored["parts"]
    ]
    return Entry(name, parts, stored["left_out"])


def _workers(jobs: int) -> ProcessPoolExecutor:
    """Importing op_db takes seconds and changes PyTorch's global state, so only workers do it."""
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))


@contextlib.contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """A folder appears whole or not at all, whatever interrupts the run or races with it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    try:
        yield staging
        try:
            staging.rename(folder)
        except OSError:
            if not folder.exists():
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _store_names(folder: Path) -> None:
    from .exporting import names_by_dtype

    with _staged(folder) as staging:
        (staging / "names.json").write_text(json.dumps(names_by_dtype()))


def _store_entry(variant: Variant, name: str) -> str:
    from .exporting import export_entry

    with _staged(variant.folder / name) as staging:
        entry = export_entry(variant, name, staging)
        text = json.dumps(asdict(entry), default=lambda path: path.name)
        (staging / "entry.json").write_text(text)
    return name
