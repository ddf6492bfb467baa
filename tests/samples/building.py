"""Builds a sample as its README says."""

import runpy
import subprocess
import sys
from pathlib import Path

SAMPLES = Path(__file__).parents[2] / "samples"


def output_of(*command, **options):
    return subprocess.check_output(command, encoding="utf-8", **options)


def build(name, folder):
    source = SAMPLES / name
    output_of(sys.executable, source / "export.py", folder)
    output_of("cmake", "-S", source, "-B", folder, "-DCMAKE_BUILD_TYPE=Release")
    output_of("cmake", "--build", folder)
    libraries = output_of("ldd", folder / name)
    assert "libtorch" not in libraries
    assert "libc10" not in libraries
    return folder / name, runpy.run_path(str(source / "export.py"))
