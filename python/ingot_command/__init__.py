"""The `ingot` command of a wheel. It starts the compiler on the environment's own libtorch.

It is apart from the package `ingot`, which takes seconds to import PyTorch.
"""

import importlib.util
import os
import shutil
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

INSTALLATION = Path(__file__).parents[1] / "ingot"


def _libtorch_folder() -> Path:
    wanted = (INSTALLATION / "share" / "ingot" / "torch_version.txt").read_text().strip()
    torch = importlib.util.find_spec("torch")
    try:
        found = version("torch")
    except PackageNotFoundError:
        found = "none"
    if torch is None or torch.origin is None or not found.startswith(f"{wanted}."):
        sys.exit(
            f"ingot: this wheel is for PyTorch {wanted}, but the environment has {found}: install "
            f"Ingot's wheel for that version, or run `pip install 'torch=={wanted}.*'`"
        )
    return Path(torch.origin).parent / "lib"


def _other_command() -> str:
    """For the package alone, which has no compiler of its own."""
    for folder in os.get_exec_path():
        command = shutil.which("ingot", path=folder)
        if command and not Path(command).samefile(sys.argv[0]):
            return command
    sys.exit("ingot: this package was installed without the compiler, and PATH has no other")


def main() -> None:
    programs = [INSTALLATION / "bin" / name for name in ("ingot-kernels", "ingot")]
    program = next((str(path) for path in programs if path.exists()), None)
    if program is None:
        program = _other_command()
    elif (folder := _libtorch_folder()) != INSTALLATION.parent / "torch" / "lib":
        # The program finds by itself only a PyTorch that lies beside it.
        others = os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = f"{folder}:{others}" if others else str(folder)
    os.execv(program, ["ingot", *sys.argv[1:]])
