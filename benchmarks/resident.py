"""As a program, prints the peak memory of ONNX Runtime. It therefore must not import PyTorch."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy


def peak_resident_bytes(process: int) -> int:
    """Unlike ru_maxrss, this does not count what the parent held when the process started."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(r"^VmHWM:\s*(\d+) kB", status, re.MULTILINE)[0])


def onnxruntime_session(file: Path, threads: int, fixed_sizes: Mapping[str, int]) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    for name, size in fixed_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def onnxruntime_call(session: Any, inputs: Sequence[Any]) -> Callable[[], list[object]]:
    feed = dict(zip([each.name for each in session.get_inputs()], inputs, strict=True))
    return partial(session.run, [each.name for each in session.get_outputs()], feed)


def main(model_file: str, inputs_file: str) -> None:
    """Prints the bytes after the import, and after two calls."""
    import onnxruntime  # noqa: F401

    imported = peak_resident_bytes(os.getpid())
    session = onnxruntime_session(Path(model_file), 1, {})
    call = onnxruntime_call(session, list(numpy.load(inputs_file).values()))
    call()
    call()
    print(imported, peak_resident_bytes(os.getpid()))


if __name__ == "__main__":
    main(*sys.argv[1:])
