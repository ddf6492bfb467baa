"""Figures other than a race: shares of the machine's ceilings, build time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy

from .artifacts import NotRun
from .driving import Driver, build, compiler, installation
from .models import Model

Figures = dict[str, float | None]


def _output(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} gave exit {done.returncode}: {done.stderr}")
    return done.stdout


def ingot_command(verb: str, model: Model, *options: object) -> str:
    """What `ingot run` or `ingot bench` prints for the model's own inputs."""
    archive = model.archive()
    inputs = archive.with_name("inputs")
    return _output("ingot", verb, archive, "--standalone", "--input", inputs, *options)


def ceilings(model: Model, seconds: float) -> Figures:
    printed = ingot_command("bench", model, "--profile", "--json", "--seconds", seconds)
    profile = json.loads(printed)["profile"]
    keys = "fma_share", "memory_share", "peak_flops", "memory_bandwidth"
    return {key: profile[key] for key in keys}


def _cpu_seconds_of(*command: object) -> float:
    """Of the command and its children alone, whatever else this process has started."""
    process = subprocess.Popen([str(word) for word in command])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_utime + usage.ru_stime


def ingot_build_seconds(archive: Path) -> Figures:
    """From the archive to a shared library with every instruction set."""
    prefix = installation()
    with tempfile.TemporaryDirectory() as folder:
        options = "--standalone", "--c-api", "--quiet", "--name", "model"
        compiling = _cpu_seconds_of("ingot", "compile", archive, *options, "-o", folder)
        flags = "-std=c++17", "-O2", "-fPIC", "-shared", "-pthread", "-I", prefix / "include"
        files = Path(folder, "model.cpp"), prefix / "lib" / "libingot_runtime.a"
        building = _cpu_seconds_of(compiler(), *flags, *files, "-o", Path(folder, "model.so"))
    return {"compile_seconds": compiling, "build_seconds": building}


def aotinductor_seconds(model: Model, may_compile: bool) -> float | None:
    """As recorded when its package for one thread was made."""
    try:
        return float(model.aotinductor_package(1, may_compile).with_name("cpu_seconds").read_text())
    except (NotRun, FileNotFoundError):
        return None


def memory(model: Model) -> Figures:
    """The peak resident bytes of fresh processes that load the model and call it twice."""
    driver = Driver(build(model.archive()), model.inputs, 1)
    with tempfile.NamedTemporaryFile(suffix=".npz") as inputs:
        numpy.savez(inputs.name, *(tensor.numpy() for tensor in model.inputs))
        script = Path(__file__).with_name("resident.py")
        printed = _output(sys.executable, "-P", script, model.onnx_file(), inputs.name)
    imported, total = map(int, printed.split())
    driver.start()
    driver.median_us(1e-9)
    ours = driver.peak_resident_bytes()
    driver.close()
    return {
        "ingot_bytes": ours,
        "onnxruntime_bytes": total,
        "onnxruntime_growth_bytes": total - imported,
        "uses_winograd": driver.build.uses_winograd(),
    }
