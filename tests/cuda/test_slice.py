"""Conformance cases that reach every kind of kernel and step on CUDA. `./dev cuda` runs all."""

import dataclasses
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
        "float16_layers",
    ],
    "edges": ["selected_rows", "loop", "all_masked_row"],
    "devices": [
        "tiled_products",
        "tiled_float16_products",
        "extreme_products",
        "tiled_convolutions",
        "attention_masks",
        "hopeless_query",
        "casts_beside_products",
        "scaled_large_products",
        "recurrent_outputs",
        "best_keys",
        "factorizations",
        "transforms",
        "suppression",
        "byte_weights",
    ],
}
# The harness has no engines for cuDNN's graphs.
ON_GPU = EXECUTED | {
    "devices": [*EXECUTED["devices"], "large_float16_convolutions", "large_bfloat16_attention"]
}
# nvcc takes several times as long. The sample adds cuDNN.
BUILT = {"schedules": ["float16_layers", "parallel_scatters"]}


def runs_of(target, families):
    return [(target, family, name) for family, names in families.items() for name in names]


@pytest.mark.parametrize(
    ("target", "family", "name"),
    [
        *runs_of("harness", EXECUTED),
        *runs_of("nvcc", BUILT),
        *(run for mode in ("gpu", "memcheck", "racecheck") for run in runs_of(mode, ON_GPU)),
    ],
)
def test_case(target, family, name, tmp_path):
    check_named(family, name, tmp_path, CUDA_TARGETS[target]())


@pytest.mark.parametrize(
    ("target", "variable"), [("harness", "CUDA_HARNESS_CAPABILITY"), ("gpu", "CUDAARCHS")]
)
@pytest.mark.parametrize("name", ["tiled_products", "tiled_bfloat16_convolutions"])
def test_libraries_multiply_for_an_older_gpu(target, variable, name, tmp_path):
    chosen = CUDA_TARGETS[target]()
    older = dataclasses.replace(chosen, variables=chosen.variables | {variable: "75"})
    check_named("devices", name, tmp_path, older)


def check_named(family, name, folder, target):
    torch.manual_seed(0)
    cases = importlib.import_module(f"conformance.cases.{family}")
    make_case = (cases.CASES | getattr(cases, "EXTENDED_CASES", {}))[name]
    torch.manual_seed(0)
    check(make_case(), folder, target=target)
