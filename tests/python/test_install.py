"""pip installs a package that works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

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
