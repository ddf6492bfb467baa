"""`ingot run` and `ingot bench`: their files, their cache, and how they fail."""

import json
import os
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

from conformance import Function

X, Y = torch.arange(6.0).reshape(2, 3), torch.tensor([1, 2, 3])
FILES = "--input", "in", "--output", "out"


@pytest.fixture
def product(export):
    return export(Function(lambda x, y: x * y), X, Y)


@pytest.fixture
def compiler(tmp_path):
    """compiler(*flags) gives an environment with a cache of its own and a CXX that logs builds."""

    def compiler(*flags):
        script = tmp_path / "a compiler"
        script.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] || echo built >>"{tmp_path}/builds"\n'
            f'exec {os.environ.get("CXX", "c++")} {" ".join(flags)} "$@"\n'
        )
        script.chmod(0o755)
        return os.environ | {"CXX": f'"{script}"', "INGOT_CACHE": str(tmp_path / "a cache")}

    return compiler


@pytest.mark.parametrize("keys", [("0", "1"), ("x", "y"), ("x", "1")])
def test_inputs_go_by_position_or_by_name(product, ingot, tmp_path, keys):
    save_file(dict(zip(keys, (X, Y), strict=True)), tmp_path / "in")
    ingot("run", product, *FILES)
    torch.testing.assert_close(load_file(tmp_path / "out"), {"0": X * Y})


def test_wrong_inputs_get_one_line(product, ingot, tmp_path):
    for tensors, words in [
        ({"0": X}, 'no tensor has the key "1" or "y"'),
        ({"0": X, "1": Y, "z": Y.clone()}, 'no input "z"'),
        ({"0": X, "x": X.clone(), "1": Y}, "the same input"),
        ({"0": X.double(), "1": Y}, "must be float32[2, 3], but is float64[2, 3]"),
        ({"0": X.flatten(), "1": Y}, "must be float32[2, 3], but is float32[6]"),
        ({"0": X[:1], "1": Y}, "dimension 0"),
    ]:
        save_file(tensors, tmp_path / "in")
        [line] = ingot("run", product, *FILES, status=1).stderr.splitlines()
        assert line.startswith("ingot: in: ")
        assert words in line
        assert not (tmp_path / "out").exists()


def test_scalars_are_tensors_without_dimensions(export, ingot, tmp_path):
    model = Function(lambda x, n: (x + n, x.shape[0] * n))
    archive = export(model, X, 5, dynamic_shapes=({0: Dim("rows")}, Dim.DYNAMIC))
    save_file({"0": X, "n": torch.tensor(7)}, tmp_path / "in")
    ingot("run", archive, *FILES)
    want = {"0": X + 7, "scalar.0": torch.tensor(14)}
    torch.testing.assert_close(load_file(tmp_path / "out"), want)


def test_each_call_may_have_its_own_method(ingot, tmp_path):
    functions = {"twice": lambda x: x * 2, "negate": lambda x: -x}
    programs = {name: torch.export.export(Function(f), (X,)) for name, f in functions.items()}
    package_pt2(str(tmp_path / "two.pt2"), exported_programs=programs)
    save_file({"0": X}, tmp_path / "in")
    second = "--method", "twice", "--input", "in", "--output", "second"
    ingot("run", "two.pt2", "--method", "negate", *FILES, *second)
    assert load_file(tmp_path / "out")["0"].equal(-X)
    assert load_file(tmp_path / "second")["0"].equal(X * 2)
    assert "--method" in ingot("run", "two.pt2", *FILES, status=1).stderr
    assert "negate" in ingot("run", "two.pt2", "--method", "third", *FILES, status=1).stderr


def test_concurrent_runs_and_other_weights_share_one_build(export, compiler, tmp_path):
    models = [nn.Linear(3, 2).requires_grad_(False) for _ in range(3)]
    archives = [export(model, X, name=f"{i}/model") for i, model in enumerate(models)]
    environment = compiler()
    runs = [
        subprocess.Popen(["ingot", "run", path, "--output", f"{path}.out"], env=environment)
        for path in archives
    ]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert (tmp_path / "builds").read_text() == "built\n"
    for model, path in zip(models, archives, strict=True):
        torch.testing.assert_close(load_file(f"{path}.out")["0"], model(X))

    environment["INGOT_ISA"] = "portable"
    subprocess.run(
        ["ingot", "run", archives[0], "--output", os.devnull], env=environment
    ).check_returncode()
    assert (tmp_path / "builds").read_text() == "built\n" * 2


def test_a_missing_or_failing_compiler_gets_one_line(product, ingot, compiler):
    for environment, words in [
        (compiler() | {"CXX": "no-such-compiler"}, "set CXX"),
        (compiler("-no-such-flag"), "build.log"),
    ]:
        done = ingot("run", product, "--output", "out", status=1, env=environment)
        [line] = done.stderr.splitlines()
        assert words in line


def test_a_crash_is_status_1_and_leaves_no_temporary_file(product, ingot, compiler, tmp_path):
    # The loaded library crashes when it reads the weights.
    (tmp_path / "crash.h").write_text('extern "C" void __wrap_pread() { __builtin_trap(); }')
    (tmp_path / "temporary").mkdir()
    environment = compiler("-include crash.h", "-Wl,--wrap=pread") | {
        "TMPDIR": str(tmp_path / "temporary")
    }
    done = ingot("run", product, "--output", "out", status=1, env=environment)
    assert done.stderr.startswith("ingot: internal error: the generated code crashed")
    assert not list((tmp_path / "temporary").iterdir())


def test_a_closed_pipe_is_status_1(product):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["ingot", "inspect", product], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 1
    assert done.stderr.startswith(b"ingot: cannot write")


def test_bench_reports_ordered_times(product, ingot):
    report = json.loads(ingot("bench", product, "--json", "--seconds", 0.05, "--threads", 2).stdout)
    assert 0 < report["min_us"] <= report["median_us"] <= report["p90_us"]
    assert report["calls"] >= 3
    assert report["threads"] == 2


def test_bench_resets_a_state_that_fills_up(export, ingot):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.position = nn.Buffer(torch.tensor([-1]))

        def forward(self, x):
            return x[self.position.add_(1)]

    report = ingot("bench", export(Reader(), torch.ones(5)), "--json", "--seconds", 0.05).stdout
    assert json.loads(report)["calls"] > 5
