"""`ingot bench --profile`, `--no-winograd`, and what the compiler does for threads."""

import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from conformance.cases import padded_batches
from conformance.cases.threads import Towers
from conformance.harness import save


def test_a_profile_counts_each_step_at_the_sizes_of_its_input(export, ingot, tmp_path):
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Softmax(1))
    rows = torch.export.Dim("rows", max=128)
    archive = export(model, torch.ones(4, 64), dynamic_shapes=({0: rows},))
    save_file({"0": torch.ones(100, 64)}, tmp_path / "in")
    options = archive, "--profile", "--input", "in", "--seconds", "0.01"
    profile = json.loads(ingot("bench", *options, "--json").stdout)["profile"]
    product, softmax = profile["steps"]
    assert (product["module"], product["operators"]) == ("0", ["linear", "relu"])
    assert product["flops"] == 100 * 32 * (2 * 64 + 2)
    assert product["bytes"] == 4 * (100 * 64 + 64 * 32 + 32 + 100 * 32)
    assert (softmax["kernel"], softmax["runs"]) == ("softmax", 1)
    assert product["min_us"] <= product["median_us"]
    assert profile["fma_share"] == pytest.approx(
        (product["flops"] + softmax["flops"])
        / profile["peak_flops"]
        / ((product["median_us"] + softmax["median_us"]) * 1e-6)
    )
    assert "module 0: linear, relu" in ingot("bench", *options).stdout
    assert "for the CPU" in ingot("bench", *options, "--target", "cuda", status=1).stderr


def test_a_chain_on_many_rows_runs_by_tiles_and_needs_no_arena(export, ingot):
    model = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 4))
    archive = export(model, torch.ones(50_000, 16))
    done = ingot("bench", archive, "--profile", "--json", "--seconds=0")
    first, second = json.loads(done.stdout)["profile"]["steps"]
    assert first["runs"] == second["runs"] > 10
    assert second["flops"] == 50_000 * 4 * (2 * 128 + 1)
    assert second["bytes"] < 50_000 * 128
    assert json.loads(ingot("inspect", archive, "--json").stdout)["methods"][0]["arena_bytes"] == 0


@pytest.mark.parametrize(("name", "skips"), [("mean", True), ("every_token", False)])
def test_padding_is_skipped_where_no_output_needs_it(ingot, tmp_path, name, skips):
    save(padded_batches.CASES[name](), tmp_path / "model.pt2", decompose=False)
    ingot("compile", "model.pt2", "--dump", "stages")
    [before], [after] = (
        tmp_path.glob(f"stages/*-{s}.txt") for s in ("inline_masks", "skip_padding")
    )
    assert (before.read_text() != after.read_text()) == skips


def test_without_winograd_an_infinity_stays_one(export, ingot, run_model, tmp_path):
    layer, x = nn.Conv2d(64, 64, 3, padding=1), torch.ones(1, 64, 28, 28)
    nn.init.constant_(layer.weight, 0.5)
    archive = export(layer, x)
    ingot("compile", archive)
    assert "winograd" in (tmp_path / "model.cpp").read_text()
    x[0, 0, 9, 9] = torch.inf
    [outputs] = run_model(archive, (x,), options=["--no-winograd"])
    torch.testing.assert_close(outputs["0"], layer(x).detach())


def test_only_branches_that_are_too_small_to_split_run_side_by_side(export, ingot, tmp_path):
    class Pair(nn.ModuleList):
        def forward(self, x, y):
            return self[0](x), self[1](y)

    def is_side_by_side(rows):
        model = Pair([nn.Linear(128, 128), nn.Linear(128, 128)])
        ingot("compile", export(model, torch.ones(rows, 128), torch.ones(rows, 128)))
        return "side_by_side" in (tmp_path / "model.cpp").read_text()

    assert [is_side_by_side(rows) for rows in (2, 48, 512)] == [False, True, False]


def test_a_profile_on_threads_takes_branches_as_one_step(export, ingot):
    archive = export(Towers(), torch.ones(32, 96))

    def kernels(threads):
        done = ingot("bench", archive, "--profile", "--json", "--seconds=0", "--threads", threads)
        steps = json.loads(done.stdout)["profile"]["steps"]
        return [step["kernel"].removeprefix("fixed_") for step in steps]

    alone, shared = kernels(1), kernels(2)
    assert alone.count("gemm") == 6
    assert "side by side" not in alone
    assert "side by side" in shared
    assert shared.count("gemm") < 6
