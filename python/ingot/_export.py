"""Exports a module, with the manual's recipes applied."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from ingot import _checking, _recipes
from ingot._archive import Archive, SizeNames
from ingot._checking import Call
from ingot._traces import Attributes, leaving_no_trace


def export(
    module: nn.Module,
    inputs: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    methods: bool = False,
    check: bool = True,
) -> Archive:
    """As torch.export.export, for what Ingot compiles.

    With `methods`, `inputs`, `kwargs` and `dynamic_shapes` each map names of the module's methods
    to what that one takes. Unless `check` is off, each program is compared with the module.
    """
    if not methods:
        if isinstance(inputs, Mapping) and kwargs is None:
            inputs, kwargs = (), inputs
        inputs, kwargs = {"forward": inputs}, {"forward": kwargs}
        dynamic_shapes = {"forward": dynamic_shapes}
    inputs, kwargs, dynamic_shapes = dict(inputs), kwargs or {}, dynamic_shapes or {}
    archive = Archive({})
    for name in inputs | dict(kwargs):
        given = inputs.get(name, ())
        args = tuple(given) if type(given) in (tuple, list) else (given,)
        method, call = _as_module(module, name), (args, dict(kwargs.get(name) or {}))
        shapes = dynamic_shapes.get(name)
        _recipes.register_classes(call)
        if hasattr(shapes, "dynamic_shapes"):  # A ShapesCollection knows tensors by their identity.
            shapes = shapes.dynamic_shapes(method, *call)
        dims = _dims_by_input(method, call, shapes)
        call = _with_room_to_vary(_checking.copy_of(call), dims)
        try:
            has_backward = _warm_up(method, call)
        except RuntimeError as error:
            if "leaf Variable" not in str(error):
                raise
            call = pytree.tree_map_only(torch.Tensor, torch.detach, call)  # It writes to an input.
            has_backward = _warm_up(method, call)
        archive.programs[name] = _trace(method, call, shapes, has_backward)
        archive.size_names[name] = _names_of(dims)
        if check:
            _checking.check(name, archive.programs[name], method, call)
    return archive


def _as_module(module: nn.Module, method: str) -> nn.Module:
    if method == "forward":
        return module
    view = copy.copy(module)  # With the very same buffers.
    bound = getattr(view, method)
    ordinary = {
        key: getattr(view, key) for key in ("forward", "_forward_hooks", "_forward_pre_hooks")
    }

    @functools.wraps(bound)
    def forward(*args: Any, **kwargs: Any) -> Any:
        vars(view).update(ordinary)  # The method may call the module.
        try:
            return bound(*args, **kwargs)
        finally:
            vars(view).update(special)

    special: dict[str, Any] = {key: {} for key in ordinary} | {"forward": forward}
    vars(view).update(special)
    return view


def _dims_by_input(module: nn.Module, call: Call, shapes: Any) -> list[dict[int, Any]]:
    """For each leaf of the call, what `dynamic_shapes` says of its dimensions."""
    found: list[dict[int, Any]] = []

    def walk(value: Any, shape: Any) -> None:
        items, _ = pytree.tree_flatten_with_path(value, is_leaf=lambda node: node is not value)
        if torch.is_tensor(value):
            pairs = shape.items() if isinstance(shape, dict) else enumerate(shape or ())
            found.append(
                {
                    dim % value.dim(): size
                    for dim, size in pairs
                    if -value.dim() <= dim < value.dim()
                }
            )
        elif items and not items[0][0]:
            found.append({})
        else:
            for number, ((key,), item) in enumerate(items):
                name = getattr(key, "key", getattr(key, "name", None))
                walk(item, _part_of(shape, number, name))

    args, kwargs = call
    bound = inspect.signature(module.forward).bind(*args, **kwargs)
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for number, (name, value) in enumerate(bound.arguments.items()):
        shape, kind = _part_of(shapes, number, name), bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            positional += [_part_of(shape, i, None) for i in range(len(value))]
        elif kind is inspect.Parameter.VAR_KEYWORD:
            named |= {key: _part_of(shape or shapes, -1, key) for key in value}
        elif name in kwargs:
            named[name] = shape
        else:
            positional.append(shape)
    walk(call, (positional, named))
    return found


def _part_of(shapes: Any, number: int, name: Any) -> Any:
    if isinstance(shapes, dict):
        return shapes.get(name)
    return (
        shapes[number] if isinstance(shapes, tuple | list) and 0 <= number < len(shapes) else None
    )


def _with_room_to_vary(call: Call, dims: list[dict[int, Any]]) -> Call:
    """Export would fix a size of 1, whatever it is told."""

    def grown(leaf: Any, own: dict[int, Any]) -> Any:
        varying = [dim for dim, size in own.items() if isinstance(size, Dim) or size == Dim.DYNAMIC]
        if not varying:
            return leaf
        return _checking.resized(
            leaf, [2 if n == 1 and dim in varying else n for dim, n in enumerate(leaf.shape)]
        )

    leaves, spec = pytree.tree_flatten(call)
    return pytree.tree_unflatten(map(grown, leaves, dims), spec)


def _names_of(dims: list[dict[int, Any]]) -> SizeNames:
    return [
        (number, dim, size.__name__)
        for number, own in enumerate(dims)
        for dim, size in own.items()
        if isinstance(size, Dim) and size.__name__.isidentifier()
    ]


def _tensor_names(module: nn.Module) -> set[str]:
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {name for name, tensor in tensors if not nn.parameter.is_lazy(tensor)}


def _warm_up(module: nn.Module, call: Call) -> bool:
    """Calls the module, and says whether that ran a backward pass."""
    args, kwargs = _checking.copy_of(call)
    names = _tensor_names(module)
    with leaving_no_trace(module) as attributes, _recipes.BackwardWatch() as watch:
        outputs = module(*args, **kwargs)
        if _tensor_names(module) - names:  # It builds a part of itself in its first call.
            attributes.keep()
    _recipes.register_classes(outputs)
    return watch.has_seen_one


def _trace(module: nn.Module, call: Call, shapes: Any, has_backward: bool) -> ExportedProgram:
    args, kwargs = _checking.copy_of(call)
    with Attributes(module), contextlib.ExitStack() as recipes:
        recipes.enter_context(_recipes.any_number_of_boxes(module))
        if has_backward:
            module = _recipes.Recorded(module, args, kwargs)
        elif shapes is not None:
            recipes.enter_context(_recipes.any_length(module))
        with torch.no_grad():
            return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
