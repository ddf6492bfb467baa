"""An archive compiles the same however it was kept, and a hostile one is refused quickly."""

import json
import re
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export.pt2_archive._package import package_pt2

from conformance import Function
from rewriting import entries_of, rewrite_graph, write_zip

ARCHIVES = Path(__file__).parents[1] / "archives"
DYNAMIC = ARCHIVES / "torch-2.13" / "dynamic_dict.pt2"


def as_finder_zips(entries):
    forks = {f"__MACOSX/{Path(name).parent}/._{Path(name).name}": b"\0\5" for name in entries}
    inside = {f"a folder/{name}": contents for name, contents in reversed(entries.items())}
    return {"a folder/": b"", "a folder/.DS_Store": b"\0"} | forks | inside


def as_powershell_zips(entries):
    return {name.replace("/", "\\"): contents for name, contents in entries.items()}


def without_folder_or_samples(entries):
    kept = {name: data for name, data in entries.items() if not re.search("_inputs", name)}
    return {name.split("/", 1)[-1]: contents for name, contents in kept.items()}


@pytest.fixture
def compiled(ingot, tmp_path):
    def compiled(archive):
        ingot("compile", archive, "--name", "model", "--c-api", "-o", "gen")
        return {file.name: file.read_bytes() for file in (tmp_path / "gen").iterdir()}

    return compiled


@pytest.mark.parametrize("version", ["2.6", "2.13", "two models"])
def test_an_archive_that_was_zipped_again_compiles_the_same(compiled, tmp_path, version):
    archive = ARCHIVES / f"torch-{version}" / "conv_tied.pt2"
    if version == "two models":
        archive = tmp_path / "two.pt2"
        programs = {name: torch.export.export(nn.Linear(2, 3), (torch.ones(2),)) for name in "ba"}
        package_pt2(archive, exported_programs=programs)
    expected = compiled(archive)
    for change in as_finder_zips, as_powershell_zips, without_folder_or_samples:
        again = write_zip(tmp_path / "mod\u00e8le final (2).zip", change(entries_of(archive)))
        assert compiled(again) == expected, change.__name__


def test_a_zip_around_an_archive_is_named(ingot, tmp_path):
    write_zip(tmp_path / "sent.zip", {"sent/model.pt2": DYNAMIC.read_bytes()})
    assert "around sent/model.pt2; unzip it" in ingot("inspect", "sent.zip", status=1).stderr


@pytest.mark.parametrize(
    ("module", "warns"),
    [
        (nn.Dropout(0.5), True),
        (nn.BatchNorm1d(4), True),
        (nn.Dropout(0), False),
        (nn.BatchNorm1d(4, track_running_stats=False), False),
    ],
)
def test_training_mode_gets_a_warning_where_it_matters(ingot, tmp_path, module, warns):
    for is_training in True, False:
        program = torch.export.export(module.train(is_training), (torch.ones(3, 4),))
        torch.export.save(program, tmp_path / "model.pt2")
        warning = ingot("inspect", "model.pt2").stderr
        assert ("model.eval()" in warning) == (warns and is_training)


def with_sizes(sizes):
    def change(graph):
        graph["tensor_values"]["linear"] |= dict(sizes=sizes, strides=sizes)

    return change


def with_formula(grow, times):
    def change(graph):
        size = graph["tensor_values"]["linear"]["sizes"][0]["as_expr"]
        symbol = size["expr_str"]
        for _ in range(times):
            size["expr_str"] = grow.format(size["expr_str"], symbol)

    return change


def with_nodes(*nodes):
    return lambda graph: graph["nodes"].extend(nodes)


def node(target):
    return {"target": target, "inputs": [], "outputs": []}


EXCESSES = {
    "nested deeper": lambda graph: graph.update(x=json.loads("[" * 600 + "]" * 600)),
    "nodes, and the limit": with_nodes(*[node("")] * 500_000),
    "65 dimensions": with_sizes([{"as_int": 1}] * 65),
    "elements": with_sizes([{"as_int": 2**40}] * 2),
    "1000 levels": with_formula("({})", 1001),
    "100000 parts": with_formula("0 < ({}) < 9", 40),
    "4000 parts": with_formula("Pow(FloorDiv({}, 3), 9)", 20),
    "opens a file": with_nodes(node("torch.ops.aten.from_file.default")),
}


@pytest.mark.parametrize("cause", EXCESSES)
def test_an_archive_past_a_limit_is_refused(ingot, tmp_path, cause):
    rewrite_graph(DYNAMIC, tmp_path / "hostile.pt2", EXCESSES[cause])
    assert cause in ingot("compile", "hostile.pt2", status=1).stderr


@pytest.mark.parametrize(("claim", "cause"), [(2**40, "unzips to"), (2**31, "larger than")])
def test_the_size_that_an_entry_claims_is_checked_first(ingot, tmp_path, claim, cause):
    with zipfile.ZipFile(tmp_path / "bomb.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive_format", "pt2")
        archive.writestr("models/model.json", "{}")
        archive.getinfo("models/model.json").file_size = claim
    assert cause in ingot("compile", "bomb.pt2", status=1).stderr


def test_a_huge_constant_is_left_to_run_time(export, ingot):
    archive = export(Function(lambda x: x + torch.arange(2**40).sin().sum()), torch.ones(1))
    report = json.loads(ingot("inspect", archive, "--json").stdout)
    assert report["methods"][0]["flops"] > 2**40
    ingot("compile", archive)


def test_a_bound_beyond_int64_is_no_bound(export, run_model):
    sizes = ({0: torch.export.Dim("n", max=2**63 + 5)},)
    (outputs,) = run_model(export(nn.ReLU(), torch.ones(3), dynamic_shapes=sizes), (torch.ones(9),))
    assert outputs["0"].equal(torch.ones(9))
