"""A few samples of a few entries of op_db, one or two from each family of operators."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from operator_database import cache, forging, report, running
from operator_database.cache import Variant
from operator_database.running import Settings, run_entries

SAMPLES = 4
EXACT = ["add", "amax", "cat", "cumsum", "eq", "flip", "gather", "index_put", "sum", "where"]
FLOATING = [
    "addmm",
    "div.floor_rounding",
    "erf",
    "nn.functional.avg_pool2d",
    "nn.functional.conv2d",
    "nn.functional.layer_norm",
    "softmax",
    "topk",
    "var",
]
SLICES = {
    "float32": (Variant("float32", False, SAMPLES), EXACT + FLOATING),
    "int64": (Variant("int64", False, SAMPLES), [*EXACT, "remainder"]),
    "bool": (Variant("bool", False, SAMPLES), EXACT),
    "dynamic": (Variant("float32", True, SAMPLES), ["add", "cat", "softmax"]),
}


def load(variant, names):
    list(cache.fill(variant, names, jobs=1))
    return [cache.load(variant, name) for name in names]


def judge(entries):
    trials = run_entries(entries, Settings(), matched={})
    return [report.judge(entry, trials[entry.name], None) for entry in entries]


@pytest.mark.parametrize("name", SLICES)
def test_slice_matches_eager_without_libtorch(name):
    variant, names = SLICES[name]
    verdicts = judge(load(variant, names))
    assert all(v.status == "native" for v in verdicts), report.summarize(verdicts, variant)
    assert all(v.deterministic for v in verdicts)
    assert all(bool(v.resized_samples) == variant.dynamic for v in verdicts)


def test_a_wrong_value_in_a_joined_build_fails_its_own_entry(tmp_path):
    entries = load(SLICES["float32"][0], ["add", "erf", "sum"])
    [part] = entries[1].parts
    expected = load_file(part.expected(0))
    expected["0"] = expected["0"] + torch.tensor(1e-3)
    part.folder = shutil.copytree(part.folder, tmp_path / "altered")
    save_file(expected, part.expected(0))
    assert [verdict.status for verdict in judge(entries)] == ["native", "failed", "native"]


def test_a_rerun_builds_only_the_parts_whose_digest_changed(monkeypatch):
    entries, matched = load(SLICES["float32"][0], ["add", "erf"]), {}
    run_entries(entries, Settings(), matched)
    stale = entries[1].parts[0]
    matched[str(stale.folder)] = "another digest"
    built = []
    monkeypatch.setattr(running, "_run", lambda group, _: built.extend(t.part for t in group))
    run_entries(entries, Settings(), matched)
    assert built == [stale]


def test_damaged_graphs_compile_or_are_refused(tmp_path):
    entries = load(*SLICES["float32"])[-len(FLOATING) :]
    assert not [
        fault for entry in entries for fault in forging.faults_of(entry, range(2), tmp_path)
    ]
