"""Archives written by each PyTorch version give the values that their eager modules gave."""

import json
from pathlib import Path

import pytest
import torch

ARCHIVES = sorted((Path(__file__).parents[1] / "archives").glob("torch-*/*.pt2"))
assert ARCHIVES


def decode(descriptions):
    return tuple(
        torch.tensor(each["values"], dtype=getattr(torch, each["dtype"])).reshape(each["shape"])
        for each in descriptions
    )


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_archive_gives_its_expected_values(run_model, archive):
    expected = json.loads(archive.with_suffix(".expected.json").read_text())
    calls = [expected, *expected["more_cases"]]
    results = run_model(archive, *(decode(call["inputs"]) for call in calls))
    for call, result in zip(calls, results, strict=True):
        want = {str(i): tensor for i, tensor in enumerate(decode(call["outputs"]))}
        torch.testing.assert_close(result, want)
