"""What gets a module through torch.export, where that would refuse it or fix its sizes."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from ingot._traces import OperatorWatch


def register_classes(tree: Any) -> None:
    """Lets export look into the dataclasses of a nested value."""
    for leaf in pytree.tree_leaves(tree):
        kind = type(leaf)
        if dataclasses.is_dataclass(leaf) and kind not in pytree.SUPPORTED_NODES:
            # Two classes can have one name, and the second would take the first's place.
            name = f"{kind.__module__}.{id(kind)}.{kind.__name__}"
            torch.export.register_dataclass(kind, serialized_type_name=name)
            register_classes(leaf)
    pytree.tree_map(lambda _: None, tree, is_leaf=_register_named_tuple)


def _register_named_tuple(node: Any) -> bool:
    kind = type(node)
    if pytree.is_namedtuple_instance(node) and kind not in pytree.SUPPORTED_SERIALIZED_TYPES:
        name = f"{kind.__module__}.{id(kind)}.{kind.__name__}"
        pytree._register_namedtuple(kind, serialized_type_name=name)
    return False


@contextlib.contextmanager
def any_length(module: nn.Module) -> Iterator[None]:
    """Keeps the length of recurrent layers from being fixed."""
    from torch.export import _patches

    switches = {
        nn.LSTM: (torch.ops.aten.lstm.input, _patches.register_lstm_while_loop_decomposition),
        nn.GRU: (torch.ops.aten.gru.input, _patches.register_gru_while_loop_decomposition),
    }
    with contextlib.ExitStack() as stack:
        for kind, (operator, switch) in switches.items():
            if any(isinstance(each, kind) for each in module.modules()):
                # What an export leaves there outlasts the switch, and defeats it.
                operator._dispatch_cache.clear()
                stack.callback(operator._dispatch_cache.clear)
                stack.enter_context(switch())
        yield


@contextlib.contextmanager
def any_number_of_boxes(module: nn.Module) -> Iterator[None]:
    """torchvision's detectors branch on how many boxes they have found."""
    packages = (kind.__module__ for each in module.modules() for kind in type(each).__mro__)
    if not any(name.startswith("torchvision.models.detection") for name in packages):
        yield
        return
    import torchvision

    def batched_nms(boxes: Tensor, scores: Tensor, labels: Tensor, iou: float) -> Tensor:
        top = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).max()
        return torchvision.ops.nms(boxes + (labels.to(boxes) * (top + 1))[:, None], scores, iou)

    def size(items: Any) -> int:
        if not torch.is_tensor(items):
            return len(items)
        torch._check(items.shape[0] > 0)
        return items.shape[0]

    def survivors(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
        return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)

    rule = torch._library.simple_registry.singleton.find("torchvision::nms").fake_impl.kernel
    with (
        patch.object(rule, "func", survivors),  # torchvision's own promises two boxes.
        patch("torchvision.ops.boxes.batched_nms", batched_nms),
        patch("torchvision.ops.poolers.len", size, create=True),
    ):
        yield


class BackwardWatch(OperatorWatch):
    """Notices whether autograd runs a backward pass."""

    has_seen_one = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_seen_one |= torch._C._current_graph_task_id() != -1
        return func(*args, **(kwargs or {}))


class Recorded(nn.Module):
    """A module's forward and backward passes as plain operators, which export can follow."""

    def __init__(self, module: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        super().__init__()
        leaves, spec = pytree.tree_flatten((args, dict(kwargs)))

        def call_with(*tensors: Tensor) -> Any:
            rest = iter(tensors)
            given = [next(rest) if torch.is_tensor(leaf) else leaf for leaf in leaves]
            args, kwargs = pytree.tree_unflatten(given, spec)
            return module(*args, **kwargs)

        record = make_fx(call_with, tracing_mode="symbolic", _allow_non_fake_inputs=True)
        with _frozen(module), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            self.passes = record(*filter(torch.is_tensor, leaves))

        @functools.wraps(module.forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            return self.passes(*filter(torch.is_tensor, pytree.tree_leaves((args, kwargs))))

        self.forward: Callable[..., Any] = forward


@contextlib.contextmanager
def _frozen(module: nn.Module) -> Iterator[None]:
    trained = [each for each in module.parameters() if each.requires_grad]
    module.requires_grad_(False)
    try:
        yield
    finally:
        for each in trained:
            each.requires_grad_()
