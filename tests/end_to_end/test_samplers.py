"""Samplers that reject, by the distributions of what they give."""

import math

import pytest
import torch
from torch import distributions

from conformance import Function

COUNT = 40_000
# A true sampler's cumulative frequencies are this far off once in a million times.
BOUND = math.sqrt(math.log(2e6) / (2 * COUNT))
SHAPES = torch.tensor([0.05, 0.7, 1, 3.5, 400], dtype=torch.float64)
RATES = torch.tensor([0.3, 9.9, 10, 47.5, 30_000], dtype=torch.float64)
TRIALS = torch.tensor([1, 30, 25, 1000, 100_000], dtype=torch.float64)
CHANCES = torch.tensor([0.5, 0.1, 0.45, 0.98, 0.3], dtype=torch.float64)


def draw(shapes, rates, trials, chances):
    ones = torch.ones(COUNT, 1, dtype=torch.float64)
    beta = distributions.Beta(shapes * ones, ones, validate_args=False)
    return (
        *(torch._standard_gamma(shapes * ones), beta.sample()),
        *(torch.poisson(rates * ones), torch.binomial(trials * ones, chances * ones)),
        torch._sample_dirichlet(torch.full((COUNT, 3), 1e-4) + shapes[:3].float() * 0),
    )


def assert_uniform(shares):
    steps = torch.arange(COUNT)[:, None] / COUNT
    assert (shares.sort(0).values - steps).abs().max() < BOUND


def assert_frequencies(samples, distribution):
    values = torch.arange(samples.max() + 1, dtype=torch.float64)
    seen = samples.long().bincount().cumsum(0) / COUNT
    assert (seen - distribution.log_prob(values).exp().cumsum(0)).abs().max() < BOUND


def test_samples_follow_their_distributions(export, run_model):
    inputs = SHAPES, RATES, TRIALS, CHANCES
    first, second = run_model(export(Function(draw), *inputs), inputs, inputs)
    assert_uniform(torch.special.gammainc(SHAPES, first["0"]))
    assert_uniform(first["1"] ** SHAPES)
    for k in range(len(RATES)):
        assert_frequencies(first["2"][:, k], distributions.Poisson(RATES[k]))
        assert_frequencies(first["3"][:, k], distributions.Binomial(TRIALS[k], CHANCES[k]))
    # Tiny concentrations put nearly all the weight on one class, and never give NaN.
    assert first["4"].sum(1).tolist() == pytest.approx([1] * COUNT, abs=1e-6)
    assert first["4"].mean(0).tolist() == pytest.approx([1 / 3] * 3, abs=BOUND)
    assert not first["0"].equal(second["0"])
