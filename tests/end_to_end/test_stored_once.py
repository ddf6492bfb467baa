"""What is tied takes room once, and what nothing reads is in nobody's way."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.export.pt2_archive._package import package_pt2

from conformance import Function

TABLE_BYTES = 1000 * 64 * 4


class Decoder(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.tokens, self.head = table, nn.Linear(64, 1000, bias=False)
        self.head.weight = table.weight

    def forward(self, ids):
        return self.head(self.tokens(ids).tanh())


@pytest.mark.parametrize("decomposes", [False, True])
def test_a_table_of_two_methods_and_a_head(ingot, run_model, tmp_path, decomposes):
    table, ids = nn.Embedding(1000, 64), torch.tensor([[999, 3, 17]])
    modules = {"encode": nn.Sequential(table), "decode": Decoder(table)}
    programs = {name: torch.export.export(module, (ids,)) for name, module in modules.items()}
    if decomposes:
        programs = {name: program.run_decompositions() for name, program in programs.items()}
    package_pt2(str(tmp_path / "model.pt2"), exported_programs=programs)
    ingot("compile", "model.pt2")
    assert (tmp_path / "model.weights").stat().st_size < 1.05 * TABLE_BYTES
    for name, module in modules.items():
        [got] = run_model("model.pt2", (ids,), options=["--method", name])
        torch.testing.assert_close(got["0"], module(ids), rtol=0, atol=1e-4)

    apart = {"0.weight": torch.randn(1000, 64), "tokens.weight": torch.randn(1000, 64)}
    save_file(apart, tmp_path / "apart.safetensors")
    repack = "repack", "model.pt2", "--weights", "apart.safetensors", "-o", "new.weights"
    assert "--no-folding keeps them apart" in ingot(*repack, status=1).stderr
    ingot(*repack, "--no-folding")


def test_an_unread_tensor_of_an_unsupported_type(export, ingot, tmp_path):
    model = nn.Linear(4, 4)
    model.spare = nn.Buffer(torch.zeros(3).to(torch.float8_e4m3fn))
    repack = "repack", export(model, torch.ones(4)), "--weights", "new.safetensors", "-o", "new"
    save_file(model.state_dict(), tmp_path / "new.safetensors")
    ingot(*repack)
    narrow = {name: x.to(torch.float8_e4m3fn) for name, x in model.state_dict().items()}
    save_file(narrow, tmp_path / "new.safetensors")
    assert 'unsupported type "F8_E4M3"' in ingot(*repack, status=1).stderr


def test_only_merged_inputs_draw_a_warning(export, ingot):
    x = torch.ones(3)
    assert not ingot("compile", export(Function(lambda a, b: a * b.shape[0]), x, x.clone())).stderr
    assert (
        "merges two inputs" in ingot("compile", export(Function(lambda a, b: a * b), x, x)).stderr
    )
