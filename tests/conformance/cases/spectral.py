"""Fourier transforms and matrix factorizations."""

import torch
from torch import fft, linalg, randn
from torch.export import Dim

from conformance import Case, Function, case


def any_length(x):
    z = torch.complex(x, x.flip(1))
    spectra = fft.fft(x), fft.rfft(x, norm="ortho"), fft.ifft2(z)
    return (
        [torch.view_as_real(spectrum) for spectrum in spectra],
        fft.irfft(z),
        fft.hfft(z, n=2 * x.shape[1] + 1),
        fft.fftshift(x),
    )


def lengths_case(dtype):
    # Every radix, and primes too large for one; too few rows for a vector, and more than fit.
    sizes = [(3, 60), (1, 2), (17, 7 * 11 * 31), (18, 37), (40, 2 * 257), (300, 16), (1, 4099)]
    return lambda: Case(
        Function(any_length),
        [(randn(size, dtype=dtype),) for size in sizes],
        dynamic=({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},),
        options=("--threads", "3"),
    )


def denoise(signal):
    window = torch.hann_window(50)
    spectra = torch.stft(signal, 64, 16, 50, window, return_complex=True)
    return spectra, torch.istft(spectra * spectra.abs().sigmoid(), 64, 16, 50, window)


def kalman_gain(covariance, observed):
    positive = covariance @ covariance.mT + torch.eye(covariance.shape[-1])
    return (
        linalg.solve(positive, observed),
        torch.cholesky_solve(observed, linalg.cholesky(positive)),
        linalg.matrix_power(positive, -3),
        tuple(linalg.slogdet(covariance)),
    )


def complex_systems(a, b):
    factor = linalg.cholesky(a @ a.mH, upper=True)
    return (
        linalg.lu_solve(*linalg.lu_factor(a), b, left=False, adjoint=True),
        linalg.solve(a, b, left=False),
        (factor, torch.cholesky_inverse(factor, upper=True)),
        (linalg.det(a), *linalg.slogdet(a)),
    )


def failing(function):
    good, bad = torch.eye(2) + 0.5, torch.tensor([[1.0, 2.0], [2.0, 4.0]])
    return case(
        lambda a: function(a), torch.stack([good, good]), refused=(torch.stack([good, bad]),)
    )


CASES = {
    "fourier_lengths": lengths_case(torch.float32),
    "stft_round_trip": lambda: Case(
        Function(denoise),
        [(randn(2, 400),), (randn(1, 1001),), (randn(3, 70),)],
        dynamic=({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},),
    ),
    "linear_systems": lambda: Case(
        Function(kalman_gain),
        [(randn(batch, n, n), randn(batch, n, 2)) for batch, n in [(3, 4), (1, 1), (2, 37)]],
        dynamic=({0: Dim("batch"), 1: Dim("n"), 2: Dim("n")}, {0: Dim("batch"), 1: Dim("n")}),
    ),
    "complex_systems": case(
        complex_systems, randn(2, 3, 3, dtype=torch.cfloat), randn(3, 3, dtype=torch.cfloat)
    ),
    "singular_inverse": failing(linalg.inv),
    "singular_cholesky": failing(linalg.cholesky),
}

EXTENDED_CASES = {"fourier_lengths_float64": lengths_case(torch.float64)}
