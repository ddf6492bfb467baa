"""Where export records other strides than eager has, what depends on them is refused."""

import pytest
import torch
from torch.nn.functional import rrelu

from conformance import Function


def write_through_reshape(y):
    y.reshape(-1).add_(1)
    return y


def write_after_contiguous(y):
    y = y * 2
    other = y.contiguous()
    y += 1
    return other


def read_by_strides(y):
    return y.as_strided((3,), (1,)) + 0


USES = write_through_reshape, write_after_contiguous, read_by_strides


@pytest.mark.parametrize("use", USES)
def test_rrelu_of_a_transpose_is_refused_where_its_strides_matter(export, ingot, use):
    archive = export(Function(lambda x: use(rrelu(x.t()))), torch.randn(3, 4))
    assert "give rrelu a contiguous input" in ingot("compile", archive, status=1).stderr


def test_it_compiles_where_they_do_not(export, run_model):
    def function(x):
        advised = [use(rrelu(x.t().contiguous())) for use in USES]
        return *advised, rrelu(x.t()).add_(1)

    x = torch.randn(3, 4)
    (outputs,) = run_model(export(Function(function), x), (x,))
    torch.testing.assert_close(tuple(outputs[str(i)] for i in range(4)), function(x))
