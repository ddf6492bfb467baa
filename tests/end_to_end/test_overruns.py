"""An access that leaves its tensor is seen, whether that is in the arena or an input."""

import os

import torch
from torch import nn

from conformance import Function, check
from conformance.cases import control_flow
from conformance.targets import address_sanitizer

HEADER = """\
#include <ingot/kernel.h>

#include <cstdlib>

INGOT_KERNEL("aten::erf")
inline void zeros(ingot::View<const float, 1> self, ingot::Output<float, 1> out) {
  const ingot::Index count = self.shape[0] + (std::getenv("OVERRUN") != nullptr ? 1 : 0);
  for (ingot::Index i = 0; i < count; ++i) (&out(0))[i] = self.data[i] * 0;
}
"""


class Middle(nn.Module):
    def forward(self, x):
        return x.cumsum(0).erf().cumsum(0)


def test_an_access_past_an_intermediate_tensor_is_caught(export, ingot, tmp_path):
    (tmp_path / "kernels.h").write_text(HEADER)
    target = address_sanitizer()
    archive = export(Middle(), torch.ones(16))
    command = "run", archive, *target.options, "--kernels", "kernels.h", "--output", "out"
    ingot(*command, env=target.environment)
    done = ingot(*command, status=86, env=target.environment | {"OVERRUN": "1"})
    assert "use-after-poison" in done.stderr


def test_a_read_past_an_input_is_caught_without_a_sanitizer(export, ingot, tmp_path):
    (tmp_path / "kernels.h").write_text(HEADER)
    archive = export(Function(lambda x: x.erf()), torch.ones(15))
    command = "run", archive, "--kernels", "kernels.h", "--output", "out"
    ingot(*command)
    done = ingot(*command, status=1, env=os.environ | {"OVERRUN": "1"})
    assert "crashed with SIGSEGV" in done.stderr


def test_a_result_of_a_branch_may_lie_where_its_condition_was(tmp_path):
    case = control_flow.CASES["branches_of_different_sizes"]()
    check(case, tmp_path, target=address_sanitizer())
