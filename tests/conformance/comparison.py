"""Decides whether a tensor from Ingot matches the one from eager PyTorch."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


def tensors(tree) -> list[Tensor]:
    """The tensors of a nested value, in the order in which `ingot run` numbers them."""
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def scalars(tree) -> list[Tensor]:
    """The Python numbers of a nested value, as the tensors that `ingot run` writes for them."""
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64}
    return [torch.tensor(x, dtype=dtypes[type(x)]) for x in tree_leaves(tree) if type(x) in dtypes]


def dense_copy(tensor: Tensor) -> Tensor:
    """A row-major copy with storage of its own, as safetensors requires."""
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


def changed(before: Tensor, after: Tensor) -> bool:
    return before.shape != after.shape or not torch.allclose(
        before, after, rtol=0, atol=0, equal_nan=True
    )


def magnitude(tensor: Tensor) -> float:
    """The largest magnitude, leaving out infinities, NaN and the huge values that masks use."""
    values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().abs()
    ordinary = values[values < 1e30]
    return float(ordinary.max()) if ordinary.numel() else 0.0


def assert_close(label: str, got: Tensor, want: Tensor, relative: float, absolute: float) -> None:
    """Types, shapes and integers must be equal. Floats may also differ by 4 epsilons."""
    if want.is_complex() and got.is_complex():
        got, want = torch.view_as_real(got), torch.view_as_real(want)
    if want.is_floating_point():
        relative = max(relative, torch.finfo(want.dtype).eps * 4)
    else:
        relative = absolute = 0.0
    torch.testing.assert_close(
        got, want, rtol=relative, atol=absolute, equal_nan=True, msg=lambda text: f"{label}: {text}"
    )


# Bounds on the relative error that each reduced precision adds in one layer.
LAYER_ERRORS = {"fp16": 1e-3, "bf16": 6e-3, "int8": 0.025, "int4": 0.1}


def relative_error(got, want):
    return float((got.float() - want.float()).norm() / want.float().norm())
