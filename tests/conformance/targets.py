"""Where a case runs: on the CPU, or in one of the ways that docs/cuda-testing.md describes."""

import ctypes
import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pytest

# What the runtime says where CUDA_VISIBLE_DEVICES hides every GPU, or there is no driver.
NO_DEVICE = "there is no (CUDA device|NVIDIA driver)"
STRICT_NVCC = "-Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror"
SANITIZER_TOOLS = "memcheck", "racecheck", "synccheck"


@dataclass(frozen=True)
class Target:
    options: tuple[str, ...] = ()  # For `ingot run`.
    variables: dict[str, str] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()  # A command that runs `ingot`.
    has_device: bool = True  # If not, a model is only built and loaded.
    # In place of `ingot run`: takes its options, the calls, their folder and their files' stem.
    run: Callable[..., subprocess.CompletedProcess] | None = None

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | self.variables


CPU = Target()
FOR_CUDA = "--target", "cuda"


@functools.cache
def address_sanitizer() -> Target:
    """The CPU, with the generated code under AddressSanitizer and UBSan.

    So are the kernels, if INGOT_SANITIZED_RUNTIME names a support library that was built that way.
    """
    compiler = os.environ.get("CXX", "c++")
    runtime = subprocess.check_output([compiler, "-print-file-name=libasan.so"], text=True).strip()
    command = f'"{compiler}" -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
    if kernels := os.environ.get("INGOT_SANITIZED_RUNTIME"):
        command += f' "-Wl,--whole-archive,{kernels},--no-whole-archive"'
    variables = {
        "CXX": command,
        # `ingot` is built without the sanitizer, whose library has to be loaded first, and then
        # needs to find the C++ library.
        "LD_PRELOAD": f"{runtime} {Path(runtime).with_name('libstdc++.so')}",
        # New memory is full of NaN, so that reading what no step has written spoils the result.
        "ASAN_OPTIONS": "detect_leaks=0:exitcode=86:malloc_fill_byte=255:"
        "max_malloc_fill_size=100000000",
        "UBSAN_OPTIONS": "exitcode=86",
    }
    return Target(("--guard-arena",), variables)


def require_tool(is_present: object, reason: str) -> None:
    """Skips the test, unless INGOT_REQUIRE_CUDA says that the toolkit must be there."""
    if not is_present:
        (pytest.fail if os.environ.get("INGOT_REQUIRE_CUDA") else pytest.skip)(reason)


def harness_compiler() -> Path:
    """The script in the build folder that stands in for nvcc."""
    path = Path(shutil.which("ingot") or "bin/ingot").parents[1] / "tests" / "cuda" / "nvcc"
    require_tool(path.exists(), "the CUDA harness needs GCC, the CUDA Toolkit and cuDNN")
    return path


def real_nvcc() -> str:
    path = shutil.which("nvcc")
    require_tool(path, "nvcc is not on PATH")
    return path


@functools.cache
def count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def harness() -> Target:
    return Target(FOR_CUDA, {"CUDACXX": f'"{harness_compiler()}"'})


def nvcc() -> Target:
    variables = {
        "CUDACXX": f'"{real_nvcc()}" {STRICT_NVCC}',
        "CUDAARCHS": "80-real;90-real",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return Target(FOR_CUDA, variables, has_device=False)


def gpu(*wrapper: str) -> Target:
    if count_gpus() == 0:
        pytest.skip("there is no GPU")
    return Target(FOR_CUDA, {"CUDACXX": f'"{real_nvcc()}" -lineinfo'}, wrapper)


def sanitized(tool: str) -> Target:
    # Ingot checks every status itself, and cuDNN's own probing would count as errors.
    quiet = "--report-api-errors=no", "--target-processes=application-only"
    # nvcc runs before the first CUDA call, for longer than the sanitizer would wait.
    patient = "--launch-timeout=0"
    # racecheck objects to the attention that cuDNN builds.
    own = ("--kernel-name-exclude", "kns=cudnn_generated") * (tool == "racecheck")
    return gpu("compute-sanitizer", f"--tool={tool}", "--error-exitcode=86", patient, *quiet, *own)


# Each function skips the test if this machine lacks what it needs.
CUDA_TARGETS: dict[str, Callable[[], Target]] = {
    "harness": harness,
    "nvcc": nvcc,
    "gpu": gpu,
    **{tool: functools.partial(sanitized, tool) for tool in SANITIZER_TOOLS},
}
