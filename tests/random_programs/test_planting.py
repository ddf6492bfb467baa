"""The faults that `./dev faults` plants still fit the compiler's source."""

import pytest

from random_programs.planting import read_faults


@pytest.mark.parametrize("fault", read_faults(), ids=lambda fault: fault.name)
def test_a_fault_has_one_place(fault):
    assert fault.path.read_text().count(fault.right) == 1
