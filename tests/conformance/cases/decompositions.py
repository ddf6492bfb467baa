"""QR, eigenvalues and singular values, by what does not depend on the choice of signs or bases."""

import torch
from torch import linalg, randn
from torch.export import Dim

from conformance import Case, Function, case

DOUBLE, COMPLEX = {"dtype": torch.float64}, {"dtype": torch.complex64}


def singular(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    whole_u, _, whole_vh = linalg.svd(a)
    gram = u.mH @ u, vh @ vh.mH, whole_u @ whole_u.mH, whole_vh.mH @ whole_vh
    return s, linalg.svdvals(a), (u * s[..., None, :]) @ vh, *gram


def hermitian(a):
    values, vectors = linalg.eigh(a)
    restored = (vectors * values[..., None, :]) @ vectors.mH
    return values, linalg.eigvalsh(a, "U"), restored, vectors.mH @ vectors


def reflected(a):
    packed, scales = torch.geqrf(a)
    q, r = linalg.qr(a, "complete")
    return (
        *linalg.qr(a),
        q @ r,
        q.mH @ q,
        packed,
        scales,
        torch.ormqr(packed, scales, a, transpose=True),
    )


def resting_on_them(a):
    square = a @ a.mT
    norms = (linalg.matrix_norm(a, order) for order in (2, -2, "nuc"))
    return (
        *(linalg.pinv(a), linalg.pinv(a, rtol=0.3), linalg.pinv(square, atol=0.5, hermitian=True)),
        *(linalg.matrix_rank(square), linalg.matrix_rank(a, atol=1.0), linalg.cond(a), *norms),
    )


def awkward(size, dtype=torch.float32):
    """Zero, of rank one, diagonal, with equal values, and bidiagonal with a zero inside."""
    vector, eye = randn(size, 1, dtype=dtype), torch.eye(size, dtype=dtype)
    steps = eye + torch.ones(size - 1).diag(1)
    steps[1, 1] = 0
    return torch.stack(
        [eye * 0, vector @ vector.T, vector * eye, -eye, eye.flip(0), steps, eye * 0 + 1]
    )


def each(function, *inputs):
    return case(lambda *matrices: [function(a) for a in matrices], *inputs)


def at_scales(a):
    return [linalg.svdvals(a * scale) / scale for scale in (1e-30, 1e30)] + [
        linalg.eigvalsh(a * scale) / scale for scale in (1e-30, 1e30)
    ]


def with_equal_values(count, rows, columns, rank):
    """Matrices whose singular values are all 1 or 0."""
    left, right = (linalg.qr(torch.rand(count, size, rank, **DOUBLE)).Q for size in (rows, columns))
    return left @ right.mT


def of_any_shape():
    calls = [(randn(*shape),) for shape in ((2, 5, 3), (6, 23, 7), (5, 4, 2), (1, 3, 2))]
    function = Function(
        lambda a: (
            linalg.svdvals(a),
            linalg.pinv(a),
            linalg.eigvalsh(a @ a.mT),
            linalg.matrix_norm(a, "nuc"),
        )
    )
    return Case(function, calls, (dict.fromkeys(range(3), Dim.AUTO),))


def not_finite():
    bad = torch.tensor([[1, torch.nan], [0, 1]])
    return Case(Function(lambda a: linalg.svdvals(a)), [(randn(2, 2),)], refused=(bad,))


CASES = {
    "singular": each(
        singular, randn(37, 3, 3), randn(70, 45), randn(2, 4, 9, **DOUBLE), randn(5, 3, **COMPLEX)
    ),
    "hermitian": each(
        hermitian, randn(21, 6, 6, **DOUBLE), randn(150, 150), randn(2, 7, 7, **COMPLEX)
    ),
    "awkward": each(lambda a: singular(a) + hermitian(a), awkward(4), awkward(19, torch.float64)),
    "equal_values": each(
        lambda a: (linalg.pinv(a), *singular(a), *hermitian(a.mT @ a)),
        with_equal_values(40, 50, 3, 2),
        with_equal_values(10, 30, 20, 20),
    ),
    "reflected": each(reflected, randn(3, 5, 3), randn(70, 90, **DOUBLE), randn(4, 4, **COMPLEX)),
    "resting_on_them": each(resting_on_them, randn(5, 6, 3, **DOUBLE)),
    "at_scales": each(at_scales, randn(5, 3, 3), randn(6, 6)),
    "exponential": each(
        linalg.matrix_exp,
        randn(9, 3, 3),
        randn(2, 30, 30, **DOUBLE) * 2,
        randn(5, 5, **COMPLEX),
        randn(3, 1, 1),
    ),
    "of_any_shape": of_any_shape,
    "not_finite": not_finite,
}
