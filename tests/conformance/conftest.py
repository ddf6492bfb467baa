"""Makes a test of each entry of CASES, in every file of `cases/`."""

import itertools

import pytest
import torch

from conformance.harness import DecompositionError, check
from conformance.node import NODE
from conformance.targets import CPU, CUDA_TARGETS, address_sanitizer


def make_test(make_case, decompose, cuda):
    def test(tmp_path, pytestconfig):
        target = address_sanitizer() if pytestconfig.getoption("sanitize") else CPU
        target = CUDA_TARGETS[cuda]() if cuda else target
        torch.manual_seed(0)
        case = make_case()
        if pytestconfig.getoption("wasm"):
            target = pytest.skip("it calls libtorch") if case.libtorch else NODE
        try:
            check(case, tmp_path, decompose, target)
        except DecompositionError as error:
            pytest.skip(f"PyTorch has no faithful decomposed form: {error}")

    return test


class CaseFile(pytest.Module):
    def collect(self):
        torch.manual_seed(0)  # Files draw inputs as they are imported.
        cases = dict(self.obj.CASES)
        if self.config.getoption("extended"):
            cases |= getattr(self.obj, "EXTENDED_CASES", {})
        forms = (False, True) if self.config.getoption("decompose") else (False,)
        targets = self.config.getoption("cuda") or [None]
        for name, make_case in cases.items():
            for decompose, cuda in itertools.product(forms, targets):
                label = "-".join(filter(None, (name, decompose and "decomposed", cuda)))
                test = make_test(make_case, decompose, cuda)
                yield pytest.Function.from_parent(self, name=label, callobj=test)


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == "cases":
        return CaseFile.from_parent(parent, path=module_path)
    return None
