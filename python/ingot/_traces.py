"""Undoes what a call does to a module, so that export and its checks leave it as it was."""

import contextlib
import sys
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_CONTAINERS = dict, list, set, deque


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _has_attributes(value: Any) -> bool:
    """Whether it is a module, or an object such as a cache in which one may keep its state."""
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
            if type(value) in (str, int, float, *weakref.ProxyTypes) or id(value) in seen:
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

    def keep(self) -> None:
        """Lets the changes last."""
        self._contents = []

    def __enter__(self) -> "Attributes":
        return self

    def __exit__(self, *_: object) -> None:
        for container, before in self._changes():
            if isinstance(container, dict):  # A subclass may forbid changes.
                kind = OrderedDict if isinstance(container, OrderedDict) else dict
                kind.clear(container)
                for key, value in before.items():
                    kind.__setitem__(container, key, value)
            else:
                container.clear()
                (container.update if isinstance(container, set) else container.extend)(before)


def _address_of(tensor: Any) -> int | None:
    """Of its storage, if it has one with values."""
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    is_plain = is_plain and not tensor.is_nested and not tensor.is_quantized
    return (tensor.untyped_storage().data_ptr() or None) if is_plain else None


class OperatorWatch(TorchDispatchMode):
    """A mode that only looks at operators, and lets torch.cond and its kin run."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


class _Writes(OperatorWatch):
    """Copies a tensor only if it is about to be written, since weights can fill the memory."""

    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__()
        self._untouched = {_address_of(each) for each in tensors} - {None}
        self._saved: list[tuple[Tensor, Tensor]] = []

    def save(self, tensor: Any) -> None:
        if (address := _address_of(tensor)) in self._untouched:
            self._untouched.remove(address)
            whole = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
            self._saved.append((whole, whole.clone()))

    def undo(self) -> None:
        for whole, values in self._saved:
            if not whole.equal(values):
                whole.copy_(values)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, getattr(func, "_schema", None)
        for number, parameter in enumerate(schema.arguments if schema else ()):
            if parameter.is_write:
                given = args[number] if number < len(args) else kwargs.get(parameter.name)
                pytree.tree_map_(self.save, given)
        return func(*args, **kwargs)


@contextlib.contextmanager
def leaving_no_trace(module: nn.Module) -> Iterator[Attributes]:
    """Restores the module's attributes, tensors and gradients, and the random numbers."""
    with Attributes(module) as attributes, torch.random.fork_rng(devices=[]):
        leaves = [each for each in attributes.tensors if not is_lazy(each) and each.is_leaf]
        gradients = [(each, each.grad) for each in leaves if each.requires_grad]
        views = [(each, each.detach(), each.requires_grad) for each in leaves if _address_of(each)]
        writes = _Writes(attributes.tensors + [each for _, each in gradients if each is not None])
        for buffer in module.buffers():  # A batch norm writes its statistics without saying so.
            writes.save(buffer)
        try:
            with writes:
                yield attributes
        finally:
            writes.undo()
            for tensor, view, requires_grad in views:
                if tensor.grad_fn is not None and not requires_grad and tensor._base is None:
                    tensor.detach_()
                if (tensor.data_ptr(), tensor.shape) != (view.data_ptr(), view.shape):
                    tensor.data = view
            for tensor, gradient in gradients:
                tensor.grad = gradient
