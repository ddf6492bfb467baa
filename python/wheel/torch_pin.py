"""Ties a wheel to the minor version of PyTorch that it is built against."""

import re
import sys
import sysconfig
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
VERSION_HEADER = ROOT / "runtime_support" / "include" / "ingot" / "version.h"


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    # pip hides the environment's packages from a build, though CMake is shown them.
    torch = next(
        iter(distributions(name="torch", path=[sysconfig.get_path("platlib"), *sys.path])), None
    )
    if torch is None:
        raise SystemExit("Ingot is built against your PyTorch, so run `pip install torch` first")
    minor = ".".join(torch.version.split(".")[:2])
    numbers = re.findall(r"^#define INGOT_VERSION_\w+ (\d+)$", VERSION_HEADER.read_text(), re.M)
    version = f"{'.'.join(numbers)}+torch{minor}"
    needed = f"torch=={minor}.*" if project["name"] == "ingot" else f"ingot=={version}"
    return {"version": version, "dependencies": [needed]}
