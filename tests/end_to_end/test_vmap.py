"""A vmap becomes a loop, so what eager does once for all the rows is refused."""

import pytest
import torch

from conformance import Function


def write_to_a_capture(x):
    shift = torch.zeros(4)
    return torch.vmap(lambda row: row + shift.add_(1))(x)


def unbatched_result(x):
    return torch.vmap(lambda row: (row + 1, x * 2), out_dims=(0, None))(x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(write_to_a_capture, "which is not batched"), (unbatched_result, "without being batched")],
)
def test_it_is_refused_with_its_cause(export, ingot, function, cause):
    assert cause in ingot("compile", export(Function(function), torch.ones(3, 4)), status=1).stderr
