"""Full-size models give eager PyTorch's results without libtorch."""

import pytest
import torch

from conformance.harness import check
from pretrained import detectors, hub_models

pytestmark = pytest.mark.skipif(
    "not config.option.pretrained", reason="downloads: see ./dev pretrained"
)


@pytest.mark.parametrize("make_case", hub_models.CASES + detectors.CASES)
def test_matches_eager(make_case, tmp_path):
    torch.manual_seed(0)
    check(make_case(), tmp_path)
