"""An archive of several models becomes one runner with a method for each."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export.pt2_archive._package import package_pt2

WIDTH = 64


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)
        self.total = nn.Buffer(torch.zeros(1, WIDTH))

    def write(self, x):
        self.total += self.linear(x)
        return self.total.sum()

    def read(self, x):
        return self.linear(x) + self.total


@pytest.fixture
def memory(tmp_path):
    """Saves both methods as memory.pt2."""
    model, programs = Memory(), {}
    for name in ("write", "read"):
        model.forward = getattr(model, name)
        programs[name] = torch.export.export(model, (torch.ones(1, WIDTH),))
    package_pt2(str(tmp_path / "memory.pt2"), exported_programs=programs)
    return model


def test_state_is_shared_or_split_only_on_request_and_weights_are_shared(memory, ingot, tmp_path):
    x = torch.randn(1, WIDTH)
    save_file({"0": x}, tmp_path / "in")
    calls = [word for name in ("write", "read") for word in ("--method", name, "--input", "in")]
    calls += ["--output", "written", "--output", "read"]

    assert "--share-state total" in ingot("compile", "memory.pt2", status=1).stderr
    ingot("run", "memory.pt2", *calls, "--separate-state", "total")
    torch.testing.assert_close(load_file(tmp_path / "read")["0"], memory.read(x))

    assert not ingot("compile", "memory.pt2", "--share-state", "total").stderr
    ingot("run", "memory.pt2", *calls, "--share-state", "total")
    memory.write(x)
    torch.testing.assert_close(load_file(tmp_path / "read")["0"], memory.read(x))

    assert not ingot("verify", "memory.pt2", "--share-state", "total").stderr
    report = json.loads(ingot("inspect", "memory.pt2", "--share-state", "total", "--json").stdout)
    assert report["state_bytes"] == 4 * WIDTH + 64
    assert report["weight_bytes"] == 4 * WIDTH * WIDTH + 4 * WIDTH
    assert "totl" in ingot("inspect", "memory.pt2", "--share-state", "totl", status=1).stderr


SOURCE = """\
#include <cstdio>
#include <vector>

#include "notes.h"

int main() {
  const auto weights = notes::Weights::load(NOTES_WEIGHTS_PATH);
  notes::Runner runner(*weights);
  const std::vector<float> ones(64, 1), zeros(64, 0);
  if (!runner.write({ones.data(), {1, 64}})) return 3;
  std::printf("%.8g", *runner.read({zeros.data(), {1, 64}})->data);
}
"""


def test_cmake_shares_state(memory, build_program, tmp_path):
    cmake = f"""
        ingot_add_model(notes MODEL "{tmp_path}/memory.pt2" STANDALONE SHARE_STATE total)
        target_link_libraries(app PRIVATE notes)"""
    printed = float(build_program(SOURCE, cmake).run().stdout)
    assert printed == pytest.approx(memory.linear.weight[0].sum().item(), abs=1e-5)


class Overlapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.both = nn.Buffer(torch.zeros(2, 2))
        self.first = nn.Buffer(self.both[0])

    def forward(self, x=None):
        if x is not None:
            self.both.add_(x)
        return self.first * 1


def test_another_method_does_not_hide_that_state_overlaps(ingot, tmp_path):
    calls = {"get": (), "put": (torch.ones(2),)}
    programs = {name: torch.export.export(Overlapping(), call) for name, call in calls.items()}
    package_pt2(tmp_path / "model.pt2", exported_programs=programs)
    assert "memory" in ingot("compile", "model.pt2", status=1).stderr
