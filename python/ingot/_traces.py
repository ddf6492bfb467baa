"""Undoes what a call does to a module, so that export and its checks leave it as it was."""

import collections
import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_CONTAINERS = dict, list, set, collections.deque


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _has_attributes(value: Any) -> bool:
    """Whether it is a module, or an object such as a cache in which one may keep its state."""
    if isinstance(value, LazyModuleMixin):  # Its first call is meant to last.
        return False
    if isinstance(value, nn.Module | types.SimpleNamespace):
        return True
    package = type(value).__module__.partition(".")[0]
    is_of_library = package in sys.stdlib_module_names or package == "torch"
    return not is_of_library and not callable(value) and hasattr(value, "__dict__")


class Attributes:
    """What each attribute of a module and of its parts refers to. On exit it does so again."""

    def __init__(self, module: nn.Module) -> None:
        self.tensors: list[Tensor] = []
        self._contents: list[tuple[Any, Any]] = []
        seen: set[int] = set()
        pending: list[Any] = [module]
        while pending:
            value = pending.pop()
            if isinstance(value, str | int | float) or id(value) in seen:
                continue
            seen.add(id(value))
            if torch.is_tensor(value):
                self.tensors.append(value)
            elif isinstance(value, tuple):
                pending += value
            elif isinstance(value, _CONTAINERS):
                self._contents.append((value, dict(value) if isinstance(value, dict) else [*value]))
                pending += _items(value)
            elif _has_attributes(value):
                pending.append(vars(value))

    def _changes(self) -> Iterator[tuple[Any, Any]]:
        for container, before in self._contents:
            if [*map(id, _items(container))] != [*map(id, _items(before))]:
                yield container, before

    def have_changed(self) -> bool:
        return any(True for _ in self._changes())

    def __enter__(self) -> "Attributes":
        return self

    def __exit__(self, *_: object) -> None:
        for container, before in self._changes():
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(before)


def _storage_of(tensor: Any) -> int | None:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain else None


class _Writes(TorchDispatchMode):
    """Copies a tensor only if it is about to be written, since weights can fill the memory."""

    supports_higher_order_operators = True

    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__()
        self._untouched = collections.defaultdict(list)
        for tensor in tensors:
            self._untouched[_storage_of(tensor)].append(tensor)
        self._untouched.pop(None, None)
        self.saved: list[tuple[Tensor, Tensor]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, getattr(func, "_schema", None)
        for number, parameter in enumerate(schema.arguments if schema else ()):
            if parameter.is_write:
                given = args[number] if number < len(args) else kwargs.get(parameter.name)
                for target in pytree.tree_leaves(given):
                    tensors = self._untouched.pop(_storage_of(target), [])
                    self.saved += [(each, each.detach().clone()) for each in tensors]
        return func(*args, **kwargs)


@contextlib.contextmanager
def leaving_no_trace(module: nn.Module) -> Iterator[Attributes]:
    """Restores the module's attributes, tensors and gradients, and the random numbers."""
    with Attributes(module) as attributes, torch.random.fork_rng(devices=[]):
        tensors = [each for each in attributes.tensors if not each.is_inference()]
        gradients = [(each, each.grad) for each in tensors if each.is_leaf and each.requires_grad]
        # A batch norm writes its statistics without saying so.
        norms = (each for each in module.modules() if each.training)
        buffers = (each for norm in norms for each in norm.buffers(recurse=False))
        kept = [
            (each, each.clone())
            for each in buffers
            if _storage_of(each) and not each.is_inference()
        ]
        writes = _Writes(tensors + [each for _, each in gradients if each is not None])
        try:
            with writes:
                yield attributes
        finally:
            with torch.no_grad():
                for tensor, values in kept + writes.saved:
                    if not tensor.equal(values):
                        tensor.copy_(values)
            for tensor, gradient in gradients:
                tensor.grad = gradient
