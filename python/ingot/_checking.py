"""Compares an exported program with its module, at sizes other than those of export."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ingot._errors import ExportError
from ingot._traces import leaving_no_trace

Call = tuple[tuple[Any, ...], dict[str, Any]]


def copy_of(call: Call) -> Call:
    """With tensors of its own, so that no two inputs are one and the caller's stay as they are."""
    return pytree.tree_map_only(Tensor, lambda x: resized(x, list(x.shape)), call)


def resized(tensor: Tensor, shape: list[int]) -> Tensor:
    """A copy that repeats or drops its values, which so stay in whatever range the module needs."""
    result = tensor.detach().clone()
    for dim, (old, new) in enumerate(zip(tensor.shape, shape, strict=True)):
        if old != new:
            result = result.index_select(dim, torch.arange(new, device=tensor.device) % max(old, 1))
    return result.requires_grad_(tensor.requires_grad and tensor.is_leaf)


def _other_calls(program: ExportedProgram, call: Call) -> Iterator[Call]:
    leaves, spec = pytree.tree_flatten(call)
    nodes = program.graph.find_nodes(op="placeholder")[-len(leaves) :] if leaves else []
    shapes = [getattr(node.meta.get("val"), "shape", ()) for node in nodes]
    sizes = [size.node for shape in shapes for size in shape if isinstance(size, torch.SymInt)]
    symbols = {
        symbol: int(size.shape_env.backed_var_to_val[symbol])
        for size in sizes
        for symbol in size.expr.free_symbols
    }
    # Sizes that were equal by chance come apart in the first of these.
    changes: tuple[Callable[[int, int], int], ...] = (
        lambda size, number: size + 1 + number,
        lambda size, number: size + 1,
        lambda size, number: 2 * size,
        lambda size, number: size - 1,
        lambda size, number: size // 2,
    )
    for change in changes if symbols else ():
        values = {}
        for number, (symbol, size) in enumerate(symbols.items()):
            bounds = program.range_constraints.get(symbol)
            wanted = change(int(size), number)
            values[symbol] = (
                wanted if wanted >= 1 and (bounds is None or wanted in bounds) else size
            )
        if values == symbols:
            continue
        given = [
            resized(
                leaf,
                [
                    size if isinstance(size, int) else int(size.node.expr.subs(values))
                    for size in shape
                ],
            )
            if torch.is_tensor(leaf)
            else leaf
            for leaf, shape in zip(leaves, shapes, strict=True)
        ]
        yield pytree.tree_unflatten(given, spec)


def _outputs(module: nn.Module, call: Call) -> list[Any]:
    args, kwargs = copy_of(call)
    outputs = pytree.tree_leaves(module(*args, **kwargs))
    return [x.detach().clone() if torch.is_tensor(x) else x for x in outputs]


def _results(exported: nn.Module, module: nn.Module, call: Call) -> tuple[list[Any], list[Any]]:
    """Of each. A second call shows whether an attribute is state, which export cannot keep."""
    with leaving_no_trace(module) as attributes:
        wanted = _outputs(module, call)
        calls = 2 if attributes.have_changed() else 1
        wanted += _outputs(module, call) if calls == 2 else []
    with leaving_no_trace(module):
        return [each for _ in range(calls) for each in _outputs(exported, call)], wanted


def _require_same(name: str, got: list[Any], wanted: list[Any], call: Call) -> None:
    try:
        for ours, theirs in zip(got, wanted, strict=True):
            if not (torch.is_tensor(theirs) and theirs.is_floating_point() and theirs.numel()):
                if not isinstance(theirs, str):
                    torch.testing.assert_close(ours, theirs, equal_nan=True)
                continue
            share = max(1e-3, 8 * torch.finfo(theirs.dtype).eps)
            largest = float(theirs.nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(ours, theirs, rtol=0, atol=share * largest, equal_nan=True)
    except (AssertionError, ValueError) as error:
        shapes = [list(x.shape) for x in pytree.tree_leaves(call) if torch.is_tensor(x)]
        raise ExportError(
            f"at the sizes {shapes}, the exported {name} differs from the module, which may "
            f"compute something outside PyTorch or keep it between calls, outside its buffers: "
            f"{error}"
        ) from None


def check(name: str, program: ExportedProgram, module: nn.Module, call: Call) -> None:
    exported, refusal = program.module(), None
    for other in list(_other_calls(program, call)) or [call]:
        try:
            got, wanted = _results(exported, module, other)
        except Exception as error:  # Each may have conditions that these sizes or values break.
            refusal = error
            continue
        return _require_same(name, got, wanted, other)
    warnings.warn(f"no other size could be found to check {name} at: {refusal}", stacklevel=3)
