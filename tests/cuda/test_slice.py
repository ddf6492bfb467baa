"""Conformance cases that reach every kind of kernel and step on CUDA. `./dev cuda` runs all."""

import importlib

import pytest
import torch

from conformance import check
from conformance.targets import CUDA_TARGETS

EXECUTED = {
    "schedules": [
        "packets",
        "rows",
        "shared_reductions",
        "reductions_in_two_steps",
        "shared_scans",
        "parallel_scatters",
        "product_layouts",
        "convolution_layouts",
        "steps_on_the_host",
        "float16_layers",
    ],
    "edges": ["selected_rows", "loop", "all_masked_row"],
    "layers": ["recurrent_layers"],
}
# nvcc takes several times as long. The sample adds cuDNN.
BUILT = {"schedules": ["float16_layers", "parallel_scatters"]}


def runs_of(target, families):
    return [(target, family, name) for family, names in families.items() for name in names]


@pytest.mark.parametrize(
    ("target", "family", "name"),
    [*runs_of("harness", EXECUTED), *runs_of("gpu", EXECUTED), *runs_of("nvcc", BUILT)],
)
def test_case(target, family, name, tmp_path):
    chosen = CUDA_TARGETS[target]()
    torch.manual_seed(0)
    cases = importlib.import_module(f"conformance.cases.{family}")
    make_case = (cases.CASES | getattr(cases, "EXTENDED_CASES", {}))[name]
    torch.manual_seed(0)
    check(make_case(), tmp_path, target=chosen)
