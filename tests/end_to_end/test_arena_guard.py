"""--guard-arena: AddressSanitizer sees an access that leaves its tensor but not the arena."""

import torch
from torch import nn

from conformance.targets import address_sanitizer

HEADER = """\
#include <ingot/kernel.h>

#include <cstdlib>

INGOT_KERNEL("aten::erf")
inline void zeros(ingot::View<const float, 1> self, ingot::Output<float, 1> out) {
  const ingot::Index count = self.shape[0] + (std::getenv("OVERRUN") != nullptr ? 1 : 0);
  for (ingot::Index i = 0; i < count; ++i) (&out(0))[i] = 0;
}
"""


class Middle(nn.Module):
    def forward(self, x):
        return x.cumsum(0).erf().cumsum(0)


def test_a_write_past_an_intermediate_tensor_is_caught(export, ingot, tmp_path):
    (tmp_path / "kernels.h").write_text(HEADER)
    target = address_sanitizer()
    archive = export(Middle(), torch.ones(16))
    command = "run", archive, *target.options, "--kernels", "kernels.h", "--output", "out"
    ingot(*command, env=target.environment)
    done = ingot(*command, status=86, env=target.environment | {"OVERRUN": "1"})
    assert "use-after-poison" in done.stderr
