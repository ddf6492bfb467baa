"""What docs/decoding.md promises of a model with a static cache."""

import json

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

SLOTS = 4096
WIDTH = 32
VOCABULARY = 5000


class NextToken(nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=WIDTH,
            intermediate_size=WIDTH,
            num_hidden_layers=1,
            num_attention_heads=4,
            num_key_value_heads=2,
            initializer_range=0.3,
        )
        model = transformers.LlamaForCausalLM(config)
        model.generation_config = transformers.GenerationConfig(
            use_cache=True, cache_implementation="static"
        )
        self.decoder = TorchExportableModuleWithStaticCache(model, 1, max_cache_len=SLOTS)

    def forward(self, ids, positions):
        return self.decoder(input_ids=ids, cache_position=positions)[0, -1]


def tokens(first, count):
    return torch.randint(VOCABULARY, (1, count)), first + torch.arange(count)


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_step_touches_only_the_filled_part_of_the_cache(
    ingot, run_model, tmp_path, is_decomposed
):
    model, count = NextToken().eval(), Dim("count", min=1, max=64)
    program = torch.export.export(
        model, tokens(0, 8), dynamic_shapes=({1: count}, {0: count}), strict=is_decomposed
    )
    torch.export.save(
        program.run_decompositions() if is_decomposed else program, tmp_path / "model.pt2"
    )
    ingot("compile", "model.pt2", "-o", "out", "--standalone")
    source = (tmp_path / "out" / "model.cpp").read_text()
    assert "arguments.key_limits" in source and "masked_attention" not in source
    assert "arguments.key_heads = 2;" in source
    assert f"arguments.m = 1;\n  arguments.n = {VOCABULARY};" in source
    # No copy of the cache, and no mask, would fit.
    report = json.loads(ingot("inspect", "model.pt2", "--json").stdout)
    assert report["methods"][0]["arena_bytes"] < 8 * SLOTS
    parameter_bytes = 4 * sum(parameter.numel() for parameter in model.parameters())
    assert (tmp_path / "out" / "model.weights").stat().st_size < parameter_bytes + 4 * SLOTS

    calls = [tokens(0, 40), tokens(40, 1), tokens(41, 3)]
    for call, outputs in zip(calls, run_model("model.pt2", *calls), strict=True):
        torch.testing.assert_close(outputs["0"], model(*call), rtol=1e-4, atol=1e-4)


class Totals(nn.Module):
    def __init__(self, small, large):
        super().__init__()
        self.register_buffer("large", torch.full((3, SLOTS), large))
        self.register_buffer("small", torch.full((SLOTS,), small))

    def forward(self, x):
        return self.large.add_(x).sum(0) + self.small.add_(x)


PROGRAM = """
#include <cstdio>
#include <vector>
#include "totals.h"

int main(int, char** arguments) {
  auto weights = totals::Weights::load(arguments[1]);
  if (!weights) return std::puts(weights.error().message()), 1;
  totals::Runner runner(*weights);
  const std::vector<float> ones(4096, 1);
  for (int call = 0; call < 3; ++call) {
    if (call == 2) runner.reset();
    std::printf("%g ", runner.forward({ones.data(), {4096}})->data[4095]);
  }
}
"""


def test_only_the_length_of_the_weights_file_depends_on_zeros_in_state(
    export, ingot, build_program, tmp_path
):
    program = build_program(PROGRAM, totals=export(Totals(0.0, 0.0), torch.ones(SLOTS)))
    empty = program.weights["totals"]
    assert empty.stat().st_size == 4096 + 8  # The header and the checksum.
    assert program.run(empty).stdout == "4 8 4 "
    for small, large, rows, output in [(1.0, 0.0, 1, "5 9 5 "), (0.0, 2.0, 4, "10 14 10 ")]:
        other = export(Totals(small, large), torch.ones(SLOTS), name="other")
        ingot("repack", other, "-o", "other.weights", "--against", empty)
        assert (tmp_path / "other.weights").stat().st_size == 4096 + rows * 4 * SLOTS + 8
        assert program.run(tmp_path / "other.weights").stdout == output

    contents = bytearray(empty.read_bytes())
    contents[4096 - 8] = 64  # The count of bytes that are left out.
    (tmp_path / "damaged.weights").write_bytes(contents)
    assert "damaged header" in program.run(tmp_path / "damaged.weights", status=1).stdout
