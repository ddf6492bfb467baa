"""Makes a sample's tensors twice as large, with values that its operator has one answer for."""

from collections.abc import Callable
from fnmatch import fnmatch

import torch
from torch import Tensor


def _mirrored(tensor: Tensor, axes: list[int]) -> Tensor:
    """Reuses the values, which keeps them in the operator's domain."""
    for axis in axes:
        tensor = torch.cat([tensor, tensor.flip(axis)], axis)
    return tensor


def _of_full_rank(tensor: Tensor, axes: list[int]) -> Tensor:
    """A square matrix is also positive definite."""
    fresh = torch.randn_like(_mirrored(tensor, axes))
    if fresh.ndim < 2 or fresh.shape[-1] != fresh.shape[-2]:
        return fresh
    return fresh @ fresh.mH / fresh.shape[-1] + torch.eye(fresh.shape[-1], dtype=fresh.dtype)


def _without_ties(tensor: Tensor, axes: list[int]) -> Tensor:
    grown = _mirrored(tensor, axes)
    return torch.randperm(grown.numel()).to(grown.dtype).view(grown.shape)


def _with_rising_offsets(tensor: Tensor, axes: list[int]) -> Tensor:
    grown = _mirrored(tensor, axes)
    return grown if grown.is_floating_point() else grown.sort().values


_SPECIAL = {
    _of_full_rank: "lu qr pinverse linalg.lu linalg.lu_factor* linalg.qr linalg.pinv* linalg.cond "
    "linalg.solve_ex linalg.cholesky_ex",
    _without_ties: "sort argsort mode kthvalue",
    _with_rising_offsets: "nn.functional.embedding_bag",
}


def grower_of(name: str) -> Callable[[Tensor, list[int]], Tensor]:
    """A function of a tensor and the axes to double."""
    for grower, patterns in _SPECIAL.items():
        if any(fnmatch(name, pattern) for pattern in patterns.split()):
            return grower
    return _mirrored
