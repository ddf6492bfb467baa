"""Makes a test of each entry of CASES, in every file of `cases/`."""

import pytest
import torch

from conformance.harness import DecompositionError, check


def make_test(make_case, decompose):
    def test(tmp_path):
        torch.manual_seed(0)
        try:
            check(make_case(), tmp_path, decompose)
        except DecompositionError as error:
            pytest.skip(f"PyTorch cannot save the decomposed form: {error}")

    return test


class CaseFile(pytest.Module):
    def collect(self):
        torch.manual_seed(0)  # Files draw inputs as they are imported.
        cases = dict(self.obj.CASES)
        if self.config.getoption("extended"):
            cases |= getattr(self.obj, "EXTENDED_CASES", {})
        for name, make_case in cases.items():
            yield pytest.Function.from_parent(self, name=name, callobj=make_test(make_case, False))
            if self.config.getoption("decompose"):
                test = make_test(make_case, True)
                yield pytest.Function.from_parent(self, name=f"{name}-decomposed", callobj=test)


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == "cases":
        return CaseFile.from_parent(parent, path=module_path)
    return None
