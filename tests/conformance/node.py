"""Runs a case as WebAssembly under Node, through the module of `ingot compile --js`."""

import base64
import fcntl
import functools
import json
import re
import subprocess
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree

from platforms.building import INCLUDE, native_library, platform_tool, run
from platforms.toolchains import build_project, emscripten_file

from .comparison import changed, dense_copy, tensors
from .targets import Target

ARRAYS = {
    "Uint8Array": "bool uint8",
    "Int8Array": "int8",
    "Int16Array": "int16",
    "Int32Array": "int32",
    "BigInt64Array": "int64",
    "Uint16Array": "uint16 float16 bfloat16",
    "Uint32Array": "uint32",
    "BigUint64Array": "uint64",
    "Float32Array": "float32 complex64",
    "Float64Array": "float64 complex128",
}
ARRAY_OF = {
    getattr(torch, name): array for array, names in ARRAYS.items() for name in names.split()
}
FLAGS = "-std=c++17 -O2 -fno-exceptions -Wall -Wextra -Werror"
LINK_FLAGS = "--no-entry -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB -sASSERTIONS=0"


@functools.cache
def support_library() -> Path:
    folder = native_library().parents[1] / "wasm"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build_project(INCLUDE.parents[1], folder, emscripten_file())
    return folder / "lib" / "libingot_runtime.a"


def _as_json(tree):
    if isinstance(tree, torch.Tensor):
        data = base64.b64encode(dense_copy(tree).flatten().view(torch.uint8).numpy().tobytes())
        return {"$array": ARRAY_OF[tree.dtype], "data": data.decode(), "shape": list(tree.shape)}
    if not tensors(tree):
        return None
    items, _ = pytree.tree_flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    if isinstance(items[0][0][0], pytree.SequenceKey):
        return [_as_json(item) for _, item in items]
    return {
        str(key.key if hasattr(key, "key") else key.name): _as_json(item) for (key,), item in items
    }


def _from_json(value, dtype):
    data = torch.tensor(list(base64.b64decode(value["data"])), dtype=torch.uint8)
    return (
        data.view(dtype).view(value["shape"])
        if len(data)
        else torch.empty(value["shape"], dtype=dtype)
    )


def _build(options, folder):
    options = re.sub(r"--threads[= ]\d+", "", " ".join(options)).split()
    done = subprocess.run(
        ["ingot", "compile", folder / "model.pt2", "--js", *options, "-o", folder],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    compiler = platform_tool("em++")
    run(compiler, *FLAGS.split(), "-I", INCLUDE, "-c", "model.cpp", cwd=folder)
    run(compiler, *LINK_FLAGS.split(), "model.o", support_library(), "-o", "model.wasm", cwd=folder)


def _run_in_node(options, calls, folder, stem):
    if not (folder / "model.wasm").exists():
        _build(options, folder)
    given = [[_as_json(argument) for argument in call if tensors(argument)] for call in calls]
    script = Path(__file__).with_name("run_calls.mjs")
    command = [str(platform_tool("node")), str(script), str(folder / "model.mjs")]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
    if done.returncode != 0:
        return done
    header = re.sub(r"\n/// (?!- )", " ", (folder / "model_c.h").read_text())
    kinds = re.findall(r"- outputs\[\d+\].*?: (one )?(bool|[a-z]+\d+)[\[,]", header)
    for number, (call, result) in enumerate(zip(calls, json.loads(done.stdout), strict=True)):
        got, counts = {}, {"": 0, "scalar.": 0}
        for (is_scalar, dtype), value in zip(kinds, result["outputs"], strict=True):
            prefix = "scalar." if is_scalar else ""
            got[f"{prefix}{counts[prefix]}"] = _from_json(value, getattr(torch, dtype))
            counts[prefix] += 1
        for i, (before, value) in enumerate(zip(tensors(call), result["inputs"], strict=True)):
            if changed(before, after := _from_json(value, before.dtype)):
                got[f"input.{i}"] = after
        save_file(got, folder / f"{stem}{number}.out.safetensors")
    return done


NODE = Target(run=_run_in_node)
