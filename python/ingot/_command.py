"""Runs the `ingot` command."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from ingot._errors import CompileError


def _find_command() -> str:
    """The one that pip installed with this package comes before any other on PATH."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    name = os.environ.get("INGOT_EXECUTABLE") or "ingot"
    command = shutil.which(name, path=folders)
    if command is None:
        raise CompileError(f"cannot find {name}: put it on PATH, or its path in INGOT_EXECUTABLE")
    return command


def run_ingot(action: str, archive: Path, flags: Iterable[str], folder: str | None = None) -> str:
    command = [_find_command(), action, *flags, "--", str(archive)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode != 0:
        message = done.stderr.strip().removeprefix("ingot: ")
        raise CompileError(message or f"ingot ended with status {done.returncode}")
    return done.stdout


class Sources:
    """What a model was compiled from. The archive is kept open, since its file may be removed."""

    def __init__(self, archive: Path, flags: list[str]) -> None:
        self._name, self._flags, self._folder = archive.name, flags, os.getcwd()
        self._descriptor = os.open(archive, os.O_RDONLY)
        self._stamp = self._take_stamp()
        weakref.finalize(self, os.close, self._descriptor)

    def _take_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def write(self, folder: Path, flags: Iterable[str]) -> None:
        if self._take_stamp() != self._stamp:
            raise CompileError(f"{self._name} has been overwritten since the model was compiled")
        with tempfile.TemporaryDirectory(prefix="ingot-") as scratch:
            archive = Path(scratch, self._name)
            shutil.copyfile(f"/proc/self/fd/{self._descriptor}", archive)
            output = f"--output={folder.absolute()}"
            run_ingot("compile", archive, [*self._flags, *flags, output], self._folder)
