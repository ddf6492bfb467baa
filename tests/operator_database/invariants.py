"""For entries whose results have free signs or bases: what any right answer has in common."""

from torch import Tensor


def _singular(u: Tensor, s: Tensor, vh: Tensor) -> tuple[Tensor, ...]:
    count = s.shape[-1]
    return s, (u[..., :count] * s[..., None, :]) @ vh[..., :count, :], u.mH @ u, vh @ vh.mH


def _hermitian(values: Tensor, vectors: Tensor) -> tuple[Tensor, ...]:
    return values, (vectors * values[..., None, :]) @ vectors.mH, vectors.mH @ vectors


INVARIANTS = {
    "linalg.svd": _singular,
    "svd": lambda u, s, v: _singular(u, s, v.mH),
    "linalg.eigh": _hermitian,
}
