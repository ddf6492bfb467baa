"""Turns a module's arguments into a method's inputs, and its outputs into the module's result."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ingot._archive import keys_of
from ingot._c_api import MethodInfo
from ingot._errors import InputError
from ingot._program import Program


class _Node:
    """A part of the arguments, as the program was exported with it."""

    def __init__(self, spec: pytree.TreeSpec, path: str, leaves: list["_Node"]) -> None:
        """Appends the leaves at or below this node to `leaves`."""
        self.path, self.type, self.context = path, spec.type, spec.context
        self.is_constant = False
        self.constant: object = None
        keys = keys_of(spec) or map(str, range(spec.num_children))
        self.children = [
            _Node(child, f"{path}.{key}", leaves)
            for key, child in zip(keys, spec.children(), strict=True)
        ]
        if spec.is_leaf():
            leaves.append(self)

    def flatten(self, value: Any, inputs: list[Any]) -> None:
        if self.type is not None:
            for child, item in zip(self.children, self._items_of(value), strict=True):
                child.flatten(item, inputs)
        elif not self.is_constant:
            inputs.append(value)
        elif not _is_same_constant(value, self.constant):
            given = "a tensor" if isinstance(value, torch.Tensor) else repr(value)
            raise InputError(f"{self.path} is {given}, but was exported as {self.constant!r}")

    def _items_of(self, value: Any) -> Sequence[Any]:
        if self.type is dict:
            self._require_type(value, Mapping, dict)
            if value.keys() != set(self.context):
                raise InputError(f"{self.path} has keys {list(value)}, not {self.context}")
            return [value[key] for key in self.context]
        if self.type in (tuple, list):
            self._require_type(value, tuple | list, self.type)
            items = value
        else:
            kind = self.context if self.type is collections.namedtuple else self.type
            self._require_type(value, kind, kind)
            items, context = pytree.SUPPORTED_NODES[self.type].flatten_fn(value)
            if context != self.context:
                raise InputError(f"{self.path} has fields {context}, not {self.context}")
        if len(items) != len(self.children):
            raise InputError(f"{self.path} has length {len(items)}, not {len(self.children)}")
        return items

    def _require_type(self, value: Any, accepted: Any, exported: type) -> None:
        if not isinstance(value, accepted):
            raise InputError(f"{self.path} is {type(value).__name__}, not {exported.__name__}")


def _is_same_constant(value: Any, constant: Any) -> bool:
    """1, 1.0 and True are equal, but give results of different types."""
    if value is constant:
        return True
    if isinstance(constant, float):  # Equality is wrong for NaN and for the sign of zero.
        return isinstance(value, float) and value.hex() == constant.hex()
    return isinstance(value, type(constant)) and not isinstance(value, bool) and value == constant


class Signature:
    def __init__(
        self,
        program: Program,
        arguments: pytree.TreeSpec,
        result: pytree.TreeSpec,
        number: int,
        info: MethodInfo,
    ) -> None:
        self.number, self.info = number, info
        positional, keywords = arguments.children()
        tree = info.input_tree.contents
        self._names = [child.key.decode() for child in tree.children[: tree.child_count]]
        self._positional_count = positional.num_children
        leaves: list[_Node] = []
        specs = [*positional.children(), *keywords.children()]
        self._arguments = [_Node(*pair, leaves) for pair in zip(specs, self._names, strict=True)]
        places = _describe_inputs(program, leaves, list(tree.leaves()))

        self._result_spec = result
        self._is_single = result.is_leaf()
        # A call's values are its inputs, the outputs in `needed_outputs` and the constants.
        self.needed_outputs: list[int] = []
        self._constants: list[Any] = []
        self._sources = self._describe_outputs(program, places)

    def inputs_from(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        if len(args) > self._positional_count:
            raise InputError(
                f"{len(args)} arguments are positional, but {self._positional_count} were at export"
            )
        if kwargs or len(args) < len(self._names):
            args = [*args, *self._named_arguments(self._names[len(args) :], kwargs)]
        inputs: list[Any] = []
        for node, value in zip(self._arguments, args, strict=True):
            node.flatten(value, inputs)
        return inputs

    def result_from(self, inputs: list[Any], outputs: list[Any]) -> Any:
        values = (inputs, outputs, self._constants)
        leaves = [values[group][place] for group, place in self._sources]
        return leaves[0] if self._is_single else self._result_spec.unflatten(leaves)

    def _named_arguments(self, names: list[str], kwargs: dict[str, Any]) -> list[Any]:
        for name in kwargs:
            if name not in names:
                problem = "is given twice" if name in self._names else "was not there at export"
                raise InputError(f"the argument {name} {problem}")
        try:
            return [kwargs[name] for name in names]
        except KeyError as missing:
            raise InputError(f"the argument {missing.args[0]} is missing") from None

    def _describe_outputs(
        self, program: Program, input_places: dict[str, int]
    ) -> list[tuple[int, int]]:
        """Where each leaf of the result is: among the inputs, outputs or constants, and where."""
        known = {name: (0, place) for name, place in input_places.items()}
        sources = []
        for leaf, place in zip(
            program.outputs(), self.info.output_tree.contents.leaves(), strict=True
        ):
            name = leaf.name
            if name is None:
                sources.append((2, len(self._constants)))
                self._constants.append(leaf.value)
                continue
            if name not in known:
                known[name] = (1, len(self.needed_outputs))
                self.needed_outputs.append(place)
            sources.append(known[name])
        return sources


def _describe_inputs(
    program: Program, leaves: list[_Node], places: list[int | None]
) -> dict[str, int]:
    """Marks the constant leaves. Gives the others' places, by their names in the graph."""
    named = {}
    for leaf, place, recorded in zip(leaves, places, program.inputs(), strict=True):
        if place is not None and recorded.name is not None:
            named[recorded.name] = place
        else:  # That includes a dynamic int that the program turned out to fix.
            leaf.is_constant, leaf.constant = True, recorded.value
    return named
