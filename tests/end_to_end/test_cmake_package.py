"""A customer's project builds a model with find_package(Ingot) and ingot_add_model."""

import subprocess

import torch
from torch import nn

SOURCE = """\
#include "scorer.h"

int main(int, char** argv) { return scorer::Weights::load(argv[1]) ? 0 : 3; }
"""


def test_a_program_loads_its_weights_and_needs_no_libtorch(export, build_program):
    program = build_program(SOURCE, scorer=export(nn.Linear(4, 2), torch.ones(1, 4)))
    program.run(program.weights["scorer"])
    program.run("missing.weights", status=3)
    libraries = subprocess.check_output(["ldd", program.path], text=True)
    assert "libtorch" not in libraries
    assert "libc10" not in libraries
