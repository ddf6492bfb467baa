"""What an archive's programs take and return, read from their JSON alone.

PyTorch's own loader would unpickle the archive's tensors, and so run whatever code it names.
"""

import json
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ingot._errors import CompileError

Json = dict[str, Any]
_FLAT_PROGRAM = "serialized_exported_program.json"  # Of PyTorch 2.6 and 2.7.


@dataclass(frozen=True)
class Leaf:
    """An input or output. Two that have one name are one tensor; a constant has no name."""

    name: str | None
    value: Any = None  # At export, unless it is a tensor.


class Program:
    def __init__(self, document: Json) -> None:
        module = document["graph_module"]
        self._graph = module["graph"]
        self._call = module["module_call_graph"][0]["signature"]
        self._inputs = module["signature"]["input_specs"]
        self._outputs = module["signature"]["output_specs"]

    def trees(self) -> tuple[pytree.TreeSpec, pytree.TreeSpec]:
        """Of the arguments and of the result. Their classes must be registered already."""
        return _load_tree(self._call["in_spec"]), _load_tree(self._call["out_spec"])

    def inputs(self) -> list[Leaf]:
        return [
            self._leaf(spec["value" if kind == "constant_input" else "arg"])
            for kind, spec in map(_variant, self._inputs)
            if kind in ("user_input", "constant_input")
        ]

    def outputs(self) -> list[Leaf]:
        """Each has the first name of its tensor, which may be an input's."""
        specs = list(map(_variant, self._outputs))
        first_names = self._first_names()
        # After run_decompositions(), an input's last value is a node of its own.
        for kind, spec in specs:
            if kind == "user_input_mutation":
                first_names[spec["arg"]["name"]] = spec["user_input_name"]
        leaves = [self._leaf(spec["arg"]) for kind, spec in specs if kind == "user_output"]
        return [Leaf(first_names.get(leaf.name or "", leaf.name), leaf.value) for leaf in leaves]

    def _leaf(self, argument: Json) -> Leaf:
        kind, value = _variant(argument)
        if kind == "as_tensor":
            return Leaf(value["name"])
        if kind.startswith("as_sym_") and "as_name" in value:
            recorded = self._graph[f"{kind.removeprefix('as_')}_values"][value["as_name"]]
            hint = recorded["as_expr"].get("hint") if "as_expr" in recorded else recorded
            return Leaf(value["as_name"], hint and self._leaf(hint).value)
        if kind.startswith("as_sym_"):
            return self._leaf(value)
        return Leaf(
            None, float(value) if kind == "as_float" else None if kind == "as_none" else value
        )

    def _first_names(self) -> dict[str, str]:
        """Follows in-place operators, which return their argument, back to where that came from."""
        names: dict[str, str] = {}
        for node in self._graph["nodes"]:
            written = _returned_argument(node)
            if written is not None and "as_tensor" in written:
                source = written["as_tensor"]["name"]
                names[node["outputs"][0]["as_tensor"]["name"]] = names.get(source, source)
        return names


def read_programs(path: Path) -> dict[str, Program]:
    """By their names. The compiler has accepted the archive."""
    with zipfile.ZipFile(path) as archive:
        files = [PurePosixPath(name) for name in archive.namelist()]
        marks = (file for file in files if file.name in ("archive_format", _FLAT_PROGRAM))
        root = min(marks, key=lambda file: len(file.parts)).parent
        return {
            file.stem: Program(json.loads(archive.read(str(file))))
            for file in files
            if file == root / _FLAT_PROGRAM
            or (file.parent == root / "models" and file.match("[!.]*.json"))
        }


def _variant(union: Json) -> tuple[str, Any]:
    return next(iter(union.items()))


def _returned_argument(node: Json) -> Json | None:
    """The argument that an operator changes in place and returns, if there is one."""
    if not node["target"].startswith("torch.ops.") or len(node["outputs"]) != 1:
        return None
    *_, namespace, name, overload = node["target"].split(".")
    operator = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    # A call cannot change the shape of the caller's tensor.
    if not isinstance(operator, torch._ops.OpOverload) or torch.Tag.inplace_view in operator.tags:
        return None
    schema = operator._schema
    alias = schema.returns[0].alias_info if len(schema.returns) == 1 else None
    if alias is None or not alias.is_write or "as_tensor" not in node["outputs"][0]:
        return None
    given = {each["name"]: each["arg"] for each in node["inputs"]}
    return next(
        given.get(argument.name)
        for argument in schema.arguments
        if argument.alias_info and argument.alias_info.before_set == alias.before_set
    )


def _load_tree(text: str) -> pytree.TreeSpec:
    try:
        for module in _modules_named_in(json.loads(text)[1]):
            if module not in sys.modules:
                raise CompileError(f"the archive names the module {module}; import it first")
        return pytree.treespec_loads(text)
    except (AttributeError, KeyError, NotImplementedError) as error:
        raise CompileError(f"the archive names a class that is not known here: {error}") from error


def _modules_named_in(tree: Json) -> Iterator[str]:
    """Those that loading the tree would import: of a defaultdict's factory, and of enums."""
    context, enums = tree["context"], list[Json]()
    if isinstance(context, dict) and "default_factory_module" in context:
        yield context["default_factory_module"]
    elif isinstance(context, str) and context.lstrip().startswith(("[", "{")):
        json.loads(context, object_hook=enums.append)
        yield from (each["fqn"].partition(":")[0] for each in enums if "__enum__" in each)
    for child in tree["children_spec"]:
        yield from _modules_named_in(child)
