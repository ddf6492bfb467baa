"""A file that is no exported program gets one line that names it, and exit status 1."""

import warnings
import zipfile
from pathlib import Path

import pytest
import torch

ARCHIVE = Path(__file__).parents[1] / "archives" / "torch-2.13" / "conv_tied.pt2"


def write_torchscript(path):
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.
        torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(str(path))


def write_plain_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "not a model")


WRITERS = {
    "missing": lambda path: None,
    "empty": lambda path: path.touch(),
    "directory": lambda path: path.mkdir(),
    "truncated": lambda path: path.write_bytes(ARCHIVE.read_bytes()[:10_000]),
    "text": lambda path: path.write_text("two\nlines of text\n"),
    "plain_zip": write_plain_zip,
    "torch_save": lambda path: torch.save(torch.nn.Linear(2, 2).state_dict(), path),
    "torchscript": write_torchscript,
}


def refusal(ingot, *arguments):
    done = ingot(*arguments, status=1)
    assert not done.stdout
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert "wrong.pt2" in done.stderr
    return done.stderr


@pytest.mark.parametrize("kind", WRITERS)
def test_compile_refuses_and_writes_nothing(ingot, tmp_path, kind):
    WRITERS[kind](tmp_path / "wrong.pt2")
    refusal(ingot, "compile", "wrong.pt2", "-o", "gen")
    assert not list(tmp_path.glob("gen/*"))


@pytest.mark.parametrize("command", ["inspect", "verify", "bench"])
def test_other_commands_refuse_too(ingot, tmp_path, command):
    WRITERS["truncated"](tmp_path / "wrong.pt2")
    refusal(ingot, command, "wrong.pt2")


@pytest.mark.parametrize(
    ("kind", "name"), [("torch_save", "torch.save"), ("torchscript", "TorchScript")]
)
def test_other_pytorch_formats_are_named(ingot, tmp_path, kind, name):
    WRITERS[kind](tmp_path / "wrong.pt2")
    assert name in refusal(ingot, "inspect", "wrong.pt2")
