"""--cache-precision."""

import json

import pytest
import torch
from torch import nn
from torch.export import Dim

from conformance.comparison import relative_error

SLOTS, SIZE = 300, 20
ERRORS = {"fp16": 1e-3, "bf16": 8e-3, "int8": 0.02}


def by_copy(cache, slots, rows):
    return cache.index_copy_(2, slots, rows)


def by_index(cache, slots, rows):
    cache[:, :, slots] = rows
    return cache


def by_slice(cache, slots, rows):
    cache[:, :, 5 : 5 + rows.shape[2]] = rows
    return cache


class Cached(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write = write
        self.register_buffer("keys", torch.zeros(2, 2, SLOTS, SIZE))
        self.register_buffer("values", torch.zeros(2, 2, SLOTS, SIZE))

    def forward(self, x, slots):
        k, v = self.write(self.keys, slots, x[:, :2]), self.write(self.values, slots, x[:, 2:])
        seen = torch.arange(SLOTS) <= slots[:, None] + 8
        scores = (x @ k.repeat_interleave(2, 1).mT / 3).masked_fill(~seen, -torch.inf)
        return (
            nn.functional.scaled_dot_product_attention(x, k, v, seen, enable_gqa=True),
            scores.softmax(-1) @ v.repeat_interleave(2, 1),
        )


def call(first, count):
    return torch.randn(2, 4, count, SIZE), torch.arange(first, first + count)


@pytest.mark.parametrize(
    ("precision", "write", "is_decomposed"),
    [
        ("fp16", by_copy, False),
        ("bf16", by_index, False),
        ("int8", by_copy, False),
        ("int8", by_index, True),
        ("int8", by_slice, False),
        ("fp16", by_slice, True),
    ],
)
def test_attention_reads_a_narrow_cache(
    ingot, run_model, tmp_path, precision, write, is_decomposed
):
    torch.manual_seed(0)
    model, count = Cached(write), Dim("count", min=1, max=256)
    program = torch.export.export(model, call(0, 3), dynamic_shapes=({2: count}, {0: count}))
    torch.export.save(
        program.run_decompositions() if is_decomposed else program, tmp_path / "m.pt2"
    )
    calls, options = [call(0, 250), call(250, 1), call(251, 2)], ["--cache-precision", precision]
    for given, got in zip(calls, run_model("m.pt2", *calls, options=options), strict=True):
        for number, want in enumerate(model(*given)):
            assert (
                ERRORS[precision] / 50 < relative_error(got[str(number)], want) < ERRORS[precision]
            )

    report = json.loads(ingot("inspect", "m.pt2", "--json", *options).stdout)
    row_bytes = SIZE + 4 if precision == "int8" else 2 * SIZE
    assert report["state_bytes"] == pytest.approx(8 * SLOTS * row_bytes, rel=0.02)
    ingot("compile", "m.pt2", *options)
    assert (tmp_path / "m.cpp").read_text().count("arguments.narrow_key =") == 2
    assert "relative error" in ingot("verify", "m.pt2", *options).stdout


def test_a_model_needs_an_empty_cache(export, ingot):
    plain = export(nn.Linear(3, 3), torch.randn(3), name="plain")
    assert "finds no cache" in ingot("compile", plain, "--cache-precision", "int8", status=1).stderr
    model = Cached(by_copy)
    model.keys += 1
    used = export(model, *call(0, 3))
    assert "keys has values" in ingot("compile", used, "--cache-precision", "fp16", status=1).stderr
