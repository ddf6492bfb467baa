"""What `ingot` promises about usage errors, refusals and the files that it writes."""

import inspect
from pathlib import Path

import pytest
import torch
from torch import nn

from conformance import Function


@torch.library.custom_op("ingot_test::soften", mutates_args=())
def soften(x: torch.Tensor) -> torch.Tensor:
    return x.tanh()


@torch.library.custom_op("ingot_test::sharpen", mutates_args=())
def sharpen(x: torch.Tensor) -> torch.Tensor:
    return x**3


soften.register_fake(lambda x: torch.empty_like(x))
sharpen.register_fake(lambda x: torch.empty_like(x))


class TwoUnknownOperators(nn.Module):
    def forward(self, x):
        soft = soften(x + 1)
        return sharpen(soft * 2)


def line_of(text):
    lines, first = inspect.getsourcelines(TwoUnknownOperators)
    return first + next(i for i, line in enumerate(lines) if text in line)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def classifier(seed):
    """Has weights that the compiler folds and packs, as well as ones that it copies."""
    torch.manual_seed(seed)
    norm = nn.BatchNorm2d(8)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return nn.Sequential(nn.Conv2d(3, 8, 3), norm, nn.PReLU(), nn.Flatten(), nn.Linear(288, 1))


IMAGE = torch.ones(1, 3, 8, 8)


def test_compile_writes_three_files_with_the_given_name(export, ingot, tmp_path):
    ingot("compile", export(classifier(0), IMAGE), "-o", "gen", "--name", "scorer")
    assert contents(tmp_path / "gen").keys() == {"scorer.h", "scorer.cpp", "scorer.weights"}


def test_two_seeds_give_the_same_source_and_different_weights(export, ingot, tmp_path):
    for seed in (1, 2):
        archive = export(classifier(seed), IMAGE, name=f"seed{seed}/model")
        ingot("compile", archive, "-o", f"gen{seed}", "--standalone")
    first, second = contents(tmp_path / "gen1"), contents(tmp_path / "gen2")
    assert first["model.h"] == second["model.h"]
    assert first["model.cpp"] == second["model.cpp"]
    assert first["model.weights"] != second["model.weights"]


def test_the_turns_of_an_unrolled_loop_share_a_kernel(export, ingot, tmp_path):
    by_row = Function(lambda x: torch.stack([row.erf() for row in x]))
    ingot("compile", export(by_row, torch.ones(12, 32)), "-o", "gen")
    assert (tmp_path / "gen" / "model.cpp").read_text().count("erf(") == 1


def test_compiling_twice_gives_the_same_bytes(export, ingot, tmp_path):
    archive = export(classifier(0), IMAGE)
    ingot("compile", archive, "-o", "first")
    ingot("compile", archive, "-o", "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "translate model.pt2",
        "compile",
        "compile model.pt2 -o",
        "compile model.pt2 -o gen --no-such-option",
        "compile model.pt2 -o gen --target abacus",
        "run model.pt2 --input a --input b --output c",
        "bench model.pt2 --threads many",
        "inspect",
    ],
)
def test_bad_usage_gives_status_2(export, ingot, arguments):
    export(nn.ReLU(), IMAGE)
    done = ingot(*arguments.split(), status=2)
    assert done.stderr
    assert not done.stdout


def test_help_names_the_commands(ingot):
    text = ingot("--help").stdout
    for command in ("compile", "run", "verify", "bench", "inspect"):
        assert command in text


def test_unsupported_operators_are_all_listed_with_their_python_lines(export, ingot):
    archive = export(TwoUnknownOperators(), IMAGE)
    lines = ingot("compile", archive, "-o", "gen", "--standalone", status=1).stderr.splitlines()
    for name in ("soften", "sharpen"):
        [line] = [line for line in lines if line.startswith(f"  ingot_test.{name}.default")]
        assert f"{Path(__file__).name}:{line_of(name)}" in line


@pytest.mark.parametrize("fault", ["unsupported operator", "truncated archive"])
def test_a_failed_compile_leaves_earlier_output_intact(export, ingot, tmp_path, fault):
    archive = export(classifier(0), IMAGE)
    ingot("compile", archive, "-o", "gen", "--standalone")
    before = contents(tmp_path / "gen")
    if fault == "unsupported operator":
        export(TwoUnknownOperators(), IMAGE)
    else:
        archive.write_bytes(archive.read_bytes()[:-100])
    ingot("compile", archive, "-o", "gen", "--standalone", status=1)
    assert contents(tmp_path / "gen") == before
