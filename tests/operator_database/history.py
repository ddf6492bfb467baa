"""Remembers what earlier runs found, so that a rerun builds only what has changed."""

import hashlib
import json
import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .cache import Variant, root

HERE = Path(__file__).resolve().parent


@dataclass
class History:
    statuses: dict[str, str] = field(default_factory=dict)  # Each entry's last verdict.
    matched: dict[str, str] = field(default_factory=dict)  # Each part's digest when it matched.

    @staticmethod
    def load(variant: Variant) -> "History":
        path = _path(variant)
        return History(**json.loads(path.read_text())) if path.exists() else History()

    def save(self, variant: Variant) -> None:
        path = _path(variant)
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = path.with_suffix(f".{os.getpid()}")
        staging.write_text(json.dumps(asdict(self)))
        staging.replace(path)


def digest_files(*paths: Path, seed: str = "") -> str:
    """Of the contents of these files, and of all files under these folders."""
    digest = hashlib.sha256(seed.encode())
    for path in paths:
        for file in sorted([path, *path.rglob("*")]):
            if file.is_file():
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def digest_surroundings() -> str:
    """Of what decides, besides the generated files, what a model computes and how it is judged."""
    prefix = _ingot().parents[1]
    support = prefix / "include" / "ingot", prefix / "lib" / "libingot_runtime.a"
    variables = repr([os.environ.get(name) for name in ("CXX", "INGOT_ISA")])
    return digest_files(
        *support, HERE.parents[1] / "templates", HERE / "running.py", seed=variables
    )


def _ingot() -> Path:
    return Path(shutil.which("ingot") or "ingot").resolve()


def _path(variant: Variant) -> Path:
    """Checkouts share the exports, but each build of `ingot` has a history of its own."""
    build = hashlib.sha256(bytes(_ingot())).hexdigest()[:12]
    return root() / "history" / f"{variant.folder.name}-{build}.json"
