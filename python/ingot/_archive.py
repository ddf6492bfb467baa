"""Saves exported programs as an archive for the compiler."""

import collections
import copy
import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.pt2_archive._package import package_pt2
from torch.utils import _pytree as pytree

from ingot._errors import CompileError

SizeNames = list[tuple[int, int, str]]  # The number of an input, a dimension of it, and its name.


@dataclasses.dataclass
class Archive:
    """Exported programs by the names of their methods. They share their modules' tensors."""

    programs: dict[str, ExportedProgram]
    size_names: dict[str, SizeNames] = dataclasses.field(default_factory=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .pt2 file. One that is there stays as it is if this fails."""
        if not self.programs:
            raise CompileError("there is no program to compile")
        # An only program has the name under which torch.export.load looks for it.
        keys = {"forward": "model"} if list(self.programs) == ["forward"] else {}

        def by_key(values: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
            return {keys.get(name, name): change(value) for name, value in values.items()}

        saveable = by_key(self.programs, _saveable)
        extra_files = {
            "ingot_addresses.json": json.dumps(by_key(self.programs, _addresses)),
            "ingot_sizes.json": json.dumps(by_key(self.size_names, list)),
        }
        with tempfile.TemporaryDirectory(prefix=".ingot-", dir=Path(path).parent) as folder:
            written = Path(folder, "model.pt2")
            try:
                package_pt2(written, exported_programs=saveable, extra_files=extra_files)
            except Exception as error:  # PyTorch has no exception class of its own for archives.
                raise CompileError(f"PyTorch cannot save the program: {error!r}") from error
            written.replace(path)


def extent(tensor: torch.Tensor) -> range:
    """The addresses from a tensor's first byte to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    length = (last + 1) * tensor.element_size() if tensor.numel() else 0
    return range(tensor.data_ptr(), tensor.data_ptr() + length)


def _addresses(program: ExportedProgram) -> dict[str, tuple[int, int]]:
    """They tell the compiler which buffers the programs share, as an archive does not."""
    extents = {
        name: extent(tensor)
        for name, tensor in (program.state_dict | program.constants).items()
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    }
    return {name: (each.start, each.stop) for name, each in extents.items()}


def _saveable(program: ExportedProgram) -> ExportedProgram:
    """A shallow copy without what PyTorch can export but not save: classes that have no name."""
    if not isinstance(program, ExportedProgram):
        raise TypeError(f"expected the result of torch.export.export, not {type(program).__name__}")
    root = program.module_call_graph[0]
    assert root.signature is not None
    signature = dataclasses.replace(
        root.signature,
        in_spec=_saveable_spec(root.signature.in_spec),
        out_spec=_saveable_spec(root.signature.out_spec),
    )
    program = copy.copy(program)
    program._module_call_graph = [dataclasses.replace(root, signature=signature)]
    if not _is_plain(root.signature.in_spec):
        program._example_inputs = None
    return program


def _is_plain(spec: pytree.TreeSpec) -> bool:
    """Whether what it describes can be pickled and read back without the user's classes."""
    return spec.is_leaf() or (
        spec.type in (tuple, list, dict) and all(map(_is_plain, spec.children()))
    )


def _saveable_spec(spec: pytree.TreeSpec) -> pytree.TreeSpec:
    if spec.is_leaf():
        return spec
    children = [_saveable_spec(child) for child in spec.children()]
    kept = pytree.TreeSpec(spec.type, spec.context, children)
    try:
        pytree.treespec_dumps(kept)
    except (NotImplementedError, TypeError):
        # Guards and messages refer to the keys.
        keys = keys_of(spec)
        return pytree.TreeSpec(tuple if keys is None else dict, keys, children)
    return kept


def keys_of(spec: pytree.TreeSpec) -> list[str] | None:
    """The names of a node's children, if they have any."""
    keys: Any = None
    if spec.type is collections.namedtuple:
        keys = spec.context._fields
    elif not spec.is_leaf() and issubclass(spec.type, dict):
        keys = spec.context
    elif dataclasses.is_dataclass(spec.type) and isinstance(spec.context, list | tuple):
        keys = next(iter(spec.context), None)  # The fields that are None follow.
    is_valid = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    return [str(key) for key in keys] if is_valid else None
