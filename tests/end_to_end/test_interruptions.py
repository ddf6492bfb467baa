"""Outputs are whole and belong together whatever happens, and a terminal shows progress."""

import fcntl
import os
import pty
import resource
import signal
import subprocess
import time

import pytest
import torch
from torch import nn


def contents_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def earlier(export, ingot, tmp_path):
    """The files of another model, which are in the folder "gen"."""
    ingot("compile", export(nn.ReLU(), torch.ones(2)), "-o", "gen")
    export(nn.Linear(200, 200), torch.ones(200))
    return contents_of(tmp_path / "gen")


def test_a_full_disk_leaves_the_earlier_files(earlier, ingot, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = ingot("compile", "model.pt2", "-o", "gen", status=1, preexec_fn=limit_files)
    assert "cannot write" in done.stderr
    assert contents_of(tmp_path / "gen") == earlier


def test_a_compile_waits_for_another_and_an_interrupt_leaves_nothing(earlier, tmp_path):
    folder = tmp_path / "gen"
    other = os.open(folder, os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_EX)  # As a compile does while it renames its files.
    with subprocess.Popen(["ingot", "compile", "model.pt2", "-o", "gen"], cwd=tmp_path) as process:
        while process.poll() is None and len(list(folder.iterdir())) < 2 * len(earlier):
            time.sleep(0.01)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.terminate()
    os.close(other)
    assert process.returncode == -signal.SIGTERM
    assert contents_of(folder) == earlier


def test_progress_shows_only_on_a_terminal_and_is_erased(export, ingot, tmp_path):
    archive = export(nn.Linear(2, 2), torch.ones(2))
    assert not ingot("compile", archive).stderr
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = ["ingot", "compile", archive, "--quiet"]
    subprocess.run(command, cwd=tmp_path, env=environment, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"writing weight 2 of 2" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert b"\n" not in shown
