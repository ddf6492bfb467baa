"""A slice of the stateful programs, whose failed calls must change nothing."""

import pytest

from conformance.targets import CPU, CUDA_TARGETS
from random_programs.generating import generate
from random_programs.judging import Outcome, attempt
from random_programs.program import Kind


@pytest.mark.parametrize("target", ["cpu", "harness", "gpu"])
def test_failed_calls_change_nothing(target):
    chosen = CPU if target == "cpu" else CUDA_TARGETS[target]()
    programs = [p for p in map(generate, range(56)) if p.kind == Kind.STATEFUL]
    assert attempt(programs, chosen) == (Outcome.MATCHED, "")
