"""Damages exported graphs, and checks that `ingot compile` neither crashes nor blames itself.

The parsers accept these archives: what is wrong is a rank, a size, a type or an argument.
"""

import random
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from rewriting import rewrite_graph

from . import cache

NUMBERS = (0, 0, 1, 2, 3, 7, -1, -2, -9, 65, 2**31, 2**40, 2**63 - 1, -(2**63))
SIZES = (0, 1, 2, 3, 7, 64)
DTYPES = (1, 2, 4, 5, 6, 7, 8, 10, 12, 13)  # As the archive's schema numbers them.
SECONDS, BYTES = 60, 8 << 30


def names_in(value) -> Iterator[str]:
    """The tensors and sizes that a part of the graph's JSON mentions."""
    if isinstance(value, list):
        for item in value:
            yield from names_in(item)
    elif isinstance(value, dict):
        if list(value) in (["name"], ["as_name"]):
            yield from value.values()
        else:
            yield from names_in(list(value.values()))


def keep_one_result(graph: dict, draw: random.Random) -> None:
    """Leaves one sample of the many in an archive, so that no other hides its outcome."""
    result = draw.choice(graph["outputs"])
    graph["outputs"] = [result] * len(graph["outputs"])
    needed, kept = set(names_in(result)), []
    for node in reversed(graph["nodes"]):
        if needed.intersection(names_in(node["outputs"])):
            needed.update(names_in(node["inputs"]))
            kept.append(node)
    graph["nodes"] = kept[::-1]


def change_list(items: list, new, draw: random.Random) -> None:
    place = draw.randrange(len(items)) if items else 0
    match draw.randrange(5):
        case 0:
            items.insert(place, new)
        case 1:
            del items[place : place + 1]
        case 2:
            del items[place:]
        case _:
            items[place : place + 1] = [new]


def change_tensor(tensor: dict, draw: random.Random) -> None:
    if draw.random() < 0.25:
        tensor["dtype"] = draw.choice(DTYPES)
        return
    change_list(tensor["sizes"], {"as_int": draw.choice(SIZES)}, draw)
    tensor["strides"], stride = [], 1
    for size in reversed(tensor["sizes"]):
        tensor["strides"].insert(0, {"as_int": stride})
        stride *= max(size.get("as_int", 1), 1)


def change_argument(argument: dict, tensors: list[str], draw: random.Random) -> None:
    ((kind, value),) = argument["arg"].items()
    if draw.random() < 0.1:
        argument["arg"] = {"as_none": True}
    elif kind == "as_ints":
        change_list(value, draw.choice(NUMBERS), draw)
    elif kind == "as_tensors":
        change_list(value, {"name": draw.choice(tensors)}, draw)
    elif kind == "as_bool":
        argument["arg"] = {kind: not value}
    elif kind == "as_string":
        argument["arg"] = {kind: "".join(draw.choices(value or "?", k=len(value)))}
    elif kind in ("as_int", "as_float"):
        argument["arg"] = {kind: type(value)(draw.choice(NUMBERS))}
    else:
        argument["arg"] = {"as_tensor": {"name": draw.choice(tensors)}}


def damage(graph: dict, draw: random.Random) -> None:
    if graph["outputs"]:
        keep_one_result(graph, draw)
    types = graph["tensor_values"]
    for node in draw.choices(graph["nodes"], k=draw.randint(1, 2)) if graph["nodes"] else ():
        tensors = [name for name in names_in(node) if name in types]
        if tensors and node["inputs"] and draw.random() < 0.5:
            change_argument(draw.choice(node["inputs"]), tensors, draw)
        elif tensors:
            change_tensor(types[draw.choice(tensors)], draw)


def forge(source: Path, destination: Path, seed: str) -> None:
    rewrite_graph(source, destination, partial(damage, draw=random.Random(seed)))


def fault_in_compiling(archive: Path) -> str | None:
    """Nothing if the archive compiles or is refused."""
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (BYTES, BYTES))
    command = ["ingot", "compile", str(archive), "-o", str(archive.parent)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=SECONDS, preexec_fn=limit)
    except subprocess.TimeoutExpired:
        return f"no answer in {SECONDS} seconds"
    message = done.stderr.decode(errors="replace").strip()
    if done.returncode not in (0, 1) or "internal error" in message or "out of memory" in message:
        return f"exit {done.returncode}: {message}"
    return None


def faults_of(entry: cache.Entry, seeds: range, findings: Path) -> list[str]:
    """Keeps the archives that show one in `findings`."""
    faults = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder) / "model.pt2"
            forge(entry.parts[seed % len(entry.parts)].archive, archive, f"{entry.name} {seed}")
            if fault := fault_in_compiling(archive):
                findings.mkdir(parents=True, exist_ok=True)
                kept = shutil.move(archive, findings / f"{entry.name}-{seed}.pt2")
                faults.append(f"{kept}: {fault}")
    return faults


def find_faults(entries: list[cache.Entry], count: int, findings: Path, jobs: int) -> Iterator[str]:
    """Tries `count` forgeries of each entry."""
    with ProcessPoolExecutor(jobs) as pool:
        for faults in pool.map(partial(faults_of, seeds=range(count), findings=findings), entries):
            yield from faults
