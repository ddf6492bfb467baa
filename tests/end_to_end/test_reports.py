"""What `ingot compile`, `inspect`, `verify` and `ops` tell the user."""

import inspect
import json
from collections import OrderedDict
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from conformance import Function


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(64, 32, bias=False)
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, features, unused):
        self.calls += 1
        return {"scores": self.linear(features)}


class Bend(nn.Module):
    def forward(self, x):
        x = x.flip(0).abs()
        x.mul_(2)
        bent = x.erf()
        return bent * 4


@pytest.fixture
def scorer(export):
    shapes = {0: torch.export.Dim("batch", min=3, max=16)}, None
    return export(Scorer(), torch.ones(4, 64), torch.ones(1), dynamic_shapes=shapes)


def test_compile_says_which_sizes_vary(scorer, export, ingot):
    done = ingot("compile", scorer)
    assert "features: float32[" in done.stdout
    assert "from 3 up to 16" in done.stdout
    assert not done.stderr
    assert "all fixed" in ingot("compile", export(nn.ReLU(), torch.ones(2))).stdout


@pytest.mark.parametrize(
    ("stem", "name"), [("my net-v1.2", "my_net_v1_2"), ("3d", "item3d"), ("select", "select_model")]
)
def test_the_default_name_is_valid(export, ingot, tmp_path, stem, name):
    archive = export(nn.ReLU(), torch.ones(2), name=stem)
    ingot("compile", archive, "-o", "gen")
    assert f"namespace {name} {{" in (tmp_path / "gen" / f"{name}.h").read_text()
    ingot("compile", archive, "--name", f"../{stem}", status=2)


def test_dump_writes_each_stage(scorer, ingot, tmp_path):
    ingot("inspect", scorer, "--dump", "stages")
    first, *_, last = sorted((tmp_path / "stages").iterdir())
    assert "aten.linear" in first.read_text()
    assert last.name.endswith("plan_memory.txt")


def test_inspect_gives_the_signature_dispatch_and_costs(scorer, ingot):
    report = json.loads(ingot("inspect", scorer, "--json").stdout)
    [method] = report["methods"]
    [batch] = method["symbols"]
    assert (batch["min"], batch["max"], batch["example"]) == (3, 16, 4)
    assert [port["shape"] for port in method["inputs"]] == [[batch["name"], 64], [1]]
    assert [port["name"] for port in method["outputs"]] == ["scores"]
    assert method["flops"] == pytest.approx(2 * 4 * 64 * 32, rel=0.01)
    assert method["output_bytes"] == 4 * 32 * 4
    assert report["weight_bytes"] >= 64 * 32 * 4
    assert report["state_bytes"] > 0
    assert report["standalone"]
    assert "kernel" in [entry["dispatch"] for entry in report["operators"]]
    assert "16.4 kFLOP" in ingot("inspect", scorer).stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page_and_the_json_show_steps_buffers_and_times(export, ingot):
    name = "<script>&amp"
    layers = nn.Sequential(nn.Linear(8, 32), nn.Linear(32, 32), nn.Linear(32, 2))
    archive = export(nn.Sequential(OrderedDict({name: layers})), torch.ones(4, 8))
    [method] = json.loads(ingot("inspect", archive, "--json").stdout)["methods"]
    assert [step["module"] for step in method["step_list"]] == [f"{name}.{i}" for i in range(3)]
    lifetimes = [(each["first_step"], each["last_step"], each["bytes"]) for each in method["arena"]]
    assert lifetimes == [(0, 1, 512), (1, 2, 512)]
    assert {each["offset"] for each in method["arena"]} == {0, 512}

    page = Page(ingot("inspect", archive, "--html", "--profile").stdout)
    assert "script" not in page.tags
    assert page.tags.count("rect") == 2
    assert all(text in page.text for text in (name, "gemm", "aten.linear", "\u00b5s"))


def test_verify_accepts_samples_and_files(scorer, ingot, tmp_path):
    assert 'output "scores"' in ingot("verify", scorer).stdout
    save_file({"0": torch.randn(9, 64), "1": torch.ones(1)}, tmp_path / "in")
    assert ingot("verify", scorer, "--input", "in", "--input", "in").stdout.count("matches") == 2


def test_verify_names_the_first_value_that_diverges(export, ingot):
    # Of these operators only erf is not exact, so with no tolerance it is the one to differ.
    archive = export(Bend(), torch.linspace(-1, 1, 1000))
    ingot("verify", archive)
    [line] = ingot("verify", archive, "--tolerance", 0, status=1).stderr.splitlines()
    lines, first = inspect.getsourcelines(Bend)
    number = first + next(i for i, text in enumerate(lines) if "erf" in text)
    assert "the first value to diverge" in line
    assert "aten.erf" in line
    assert f"{Path(__file__).name}:{number}" in line


def test_verify_names_a_fusion_that_changes_the_result(export, ingot):
    # Eager rounds the product 2049 to float16, which a fused loop keeps in float32.
    archive = export(Function(lambda x: (x.abs() * 3).sin()), torch.full((8,), 683).half())
    assert "aten.mul" in ingot("verify", archive, status=1).stderr


def test_ops_lists_native_operators(ingot):
    operators = ingot("ops").stdout.split()
    assert operators == sorted(operators)
    assert "aten.linear" in operators
    assert "`linear`" in ingot("ops", "--markdown").stdout


def test_the_page_of_operators_is_up_to_date(ingot):
    page = Path(__file__).parents[2] / "docs" / "operators.md"
    assert page.read_text() == ingot("ops", "--markdown").stdout, "run `ingot ops --markdown`"
