"""Well-formed inputs for each target, mostly taken from the archives that the tests keep."""

import io
import json
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors.torch
import torch

TESTS = Path(__file__).parents[1]


def archives() -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(TESTS.rglob("*.pt2")))


def _entries(file: bytes, suffix: str) -> Iterator[bytes]:
    """Also those of the zip files inside it."""
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        for name in archive.namelist():
            contents = archive.read(name)
            if name.endswith(suffix):
                yield contents
            elif contents.startswith(b"PK"):
                yield from _entries(contents, suffix)


def _texts(*keys: str) -> Iterator[bytes]:
    """What the archives' JSON holds under those keys."""
    found: list[str] = []

    def note(record: dict) -> None:
        for value in filter(None, map(record.get, keys)):
            found.extend(value if isinstance(value, list) else [value])

    for archive in archives():
        for document in _entries(archive, ".json"):
            json.loads(document, object_hook=note)
    return (text.encode() for text in found)


def expressions() -> Iterator[bytes]:
    yield from _texts("expr_str", "guards_code")
    yield b"(s0 * s1 + 7) // (s1 % 3 + 1) ** 2 << u0 if s0 > 2 and not s1 != u0 else -s0 | 1"
    yield b"math.trunc(2.5e-1 * torch.sym_float(s1) / s0) + max(1, s0, abs(u0)) + round(zf0)"
    yield b"Piecewise(ExprCondPair(FloorDiv(s0, 2), Equality(s1 % 4, 0)), ExprCondPair(1, true))"
    yield b"CeilToInt(IntTrueDiv(PowByNatural(s0, 3), Min(s1, Rational(1, 2), Float('1.5'))))"


def pytrees() -> Iterator[bytes]:
    yield from _texts("in_spec", "out_spec")
    pair = {"type": "collections.namedtuple", "context": "Pair", "children_spec": [{}, {}]}
    yield json.dumps([1, pair]).encode()


def pickles() -> Iterator[bytes]:
    for archive in archives():
        yield from _entries(archive, "data.pkl")


def tensor_tables() -> Iterator[bytes]:
    yield safetensors.torch.save({"x": torch.ones(2, 3)}, {"note": "text"})
    yield safetensors.torch.save({"empty": torch.ones(0, 4).long(), "flag": torch.tensor(True)})


def weights_files() -> Iterator[bytes]:
    """One for each layout in targets.cpp."""
    for layout, table, omitted in (1, b"", 0), (2, b"precision int8\n", 64):
        header = struct.pack("<8sIIQQQQ", b"INGOTWTS", 2, len(table), layout, 4096, 4096 + 72, 7)
        yield (header + table).ljust(4088, b"\0") + struct.pack("<q", omitted) + bytes(72)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "archive": archives,
    "expression": expressions,
    "pytree": pytrees,
    "pickle": pickles,
    "safetensors": tensor_tables,
    "weights": weights_files,
}
