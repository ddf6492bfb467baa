"""pip installs a package that works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ingot_command

PROGRAM = """
import importlib.resources, torch, ingot
assert importlib.resources.files("ingot").joinpath("py.typed").is_file()
model = ingot.compile(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)))
print(ingot.__file__, model(torch.tensor([-1.0, 2.0])).tolist())
"""


def test_the_package_alone_uses_the_ingot_on_path(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--retries=0"]
    command = [*pip, "--target", tmp_path, "-C", "wheel.cmake=false", Path(__file__).parents[2]]
    done = subprocess.run(command, capture_output=True, text=True)
    if "No matching distribution found for scikit-build-core" in done.stderr:
        pytest.skip("pip cannot fetch the build backend")
    assert done.returncode == 0, done.stderr
    variables = {**os.environ, "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-Pc", PROGRAM], env=variables, text=True)
    assert output == f"{tmp_path}/ingot/__init__.py [0.0, 2.0]\n"


def test_a_wheel_for_another_pytorch_names_both_versions(tmp_path, monkeypatch):
    for folder in "bin", "share/ingot":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/ingot").touch()
    (tmp_path / "share/ingot/torch_version.txt").write_text("2.1\n")
    monkeypatch.setattr(ingot_command, "INSTALLATION", tmp_path)
    with pytest.raises(SystemExit) as refusal:
        ingot_command.main()
    installed = ".".join(torch.__version__.split(".")[:2])
    assert f"for PyTorch 2.1, but the environment has {installed}." in refusal.value.code
