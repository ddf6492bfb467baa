"""ingot.export applies the manual's recipes by itself."""

import copy
import dataclasses
import subprocess
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import ingot

BATCH, LENGTH = Dim("batch", max=64), Dim("length", max=99)


class Pair(NamedTuple):
    last: torch.Tensor
    mean: torch.Tensor


@dataclasses.dataclass
class Summary:
    pair: Pair


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 6, batch_first=True), nn.GRU(6, 5, batch_first=True)

    def forward(self, x, *, weights):
        y = self.gru(self.lstm(x)[0])[0] * weights["by_step"][..., None]
        return Summary(Pair(y[:, -1], y.mean(1)))


def test_recurrent_layers_classes_and_names(tmp_path):
    module, sizes = Reader().eval(), {0: BATCH, 1: LENGTH}
    shapes = {"x": sizes, "weights": {"by_step": sizes}}
    weights = {"weights": {"by_step": torch.rand(1, 7)}}
    model = ingot.compile(module, (torch.randn(1, 7, 4),), weights, dynamic_shapes=shapes)
    x, weights = torch.randn(3, 12, 4), {"by_step": torch.rand(3, 12)}
    assert_close(model(x, weights=weights).pair, module(x, weights=weights).pair)
    with pytest.raises(ingot.InputError, match=r"x: dimension 1 \(length\) is 100"):
        model(torch.randn(3, 100, 4), weights={"by_step": torch.rand(3, 100)})
    model.write_sources(tmp_path, "reader")
    header = (tmp_path / "reader.h").read_text()
    assert "[batch: 0 to 64, length: 0 to 99, 4]" in header
    assert "[batch, length]" in header
    assert "struct Summary" in header


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, positions, scale):
        with torch.enable_grad():
            positions = positions.detach().requires_grad_()
            return {
                "forces": -scale * torch.autograd.grad(self.energy(positions).sum(), positions)[0]
            }


def test_gradients():
    module = Forces().eval()
    model = ingot.compile(
        module, (torch.randn(5, 3), 2.0), dynamic_shapes=({0: Dim("atoms")}, None)
    )
    x = torch.randn(9, 3)
    assert_close(model(positions=x, scale=2.0), module(x, 2.0))
    assert all(each.requires_grad for each in module.parameters())


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.ones(2))

    def add(self, a, b):
        self.total.add_(a - 2 * b)

    def read(self):
        return self.total.sum()


def test_methods_share_state_and_the_module_keeps_its_own(tmp_path):
    module, x = Tally(), torch.ones(2)
    archive = ingot.export(module, {"add": (x, x), "read": ()}, methods=True)
    assert module.total.tolist() == [1, 1]
    archive.save(tmp_path / "tally.pt2")
    model = ingot.compile(tmp_path / "tally.pt2")
    model.add(5 * x, x)
    assert model.read() == 8


def test_an_archive_serves_pytorch_and_the_command(tmp_path):
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    ingot.export(module, x, dynamic_shapes=({0: BATCH},)).save(tmp_path / "linear.pt2")
    assert_close(torch.export.load(tmp_path / "linear.pt2").module()(x), module(x))
    subprocess.run(["ingot", "verify", tmp_path / "linear.pt2"], check=True)


def test_a_detector():
    import torchvision

    torch.manual_seed(0)
    detector = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None, weights_backbone=None, num_classes=3, min_size=64, max_size=64
    )
    program = ingot.export(detector.eval(), ([torch.rand(3, 64, 64)],)).programs["forward"]
    assert "torchvision.nms" in str(program.graph)


def test_a_program_that_differs_from_its_module_is_refused():
    class Counting(nn.Module):
        def forward(self, x):
            calls.append(None)
            return x * len(calls)

    calls = []
    with pytest.raises(ingot.ExportError, match=r"at the sizes \[\[4\]\]"):
        ingot.export(Counting(), torch.ones(3), dynamic_shapes=({0: LENGTH},))


class Untidy(nn.Module):
    """Each call leaves something behind, which changes no later result but through `total`."""

    def __init__(self):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(4), nn.Linear(4, 4)
        self.total = nn.Parameter(torch.zeros(4), requires_grad=False)
        self.table, self.log = None, []

    def forward(self, x):
        if self.table is None or self.table.shape[0] != x.shape[0]:
            self.table = torch.arange(x.shape[0])[:, None]
        self.log.append(x.dim())
        self.total.add_(x.sum(0))
        return self.layer(self.norm(x)) + self.table + self.total


def test_the_module_is_left_as_it_was():
    module = Untidy().eval()
    module.norm.train()
    before = copy.deepcopy(module)
    archive = ingot.export(module, torch.randn(3, 4), dynamic_shapes=({0: Dim("rows", min=2)},))
    assert module.table is None and not module.log
    assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    x = torch.randn(5, 4)
    assert_close(archive.programs["forward"].module()(x), before(x))


def test_state_in_a_plain_attribute_is_refused():
    class Running(nn.Module):
        total = None

        def forward(self, x):
            self.total = x if self.total is None else self.total + x
            return self.total * 2

    with pytest.raises(ingot.ExportError, match="between calls"):
        ingot.export(Running(), torch.ones(3))


def test_an_input_that_requires_a_gradient():
    class Slope(nn.Linear):
        def forward(self, x):
            super().forward(x).tanh().sum().backward()
            return x.grad

    module, x = Slope(4, 1), torch.randn(3, 4, requires_grad=True)
    program = ingot.export(module, x).programs["forward"]
    assert module.weight.grad is None and x.grad is None
    assert_close(program.module()(x.detach()), module(x))


def test_a_method_that_calls_the_module_and_a_collection_of_shapes():
    class Classifier(nn.Linear):
        def predict(self, x):
            return self(x).softmax(-1)

    module, x, shapes = Classifier(4, 2), torch.randn(3, 4), torch.export.ShapesCollection()
    module.register_forward_hook(lambda _, inputs, output: 3 * output)
    shapes[x] = {0: BATCH}
    archive = ingot.export(module, {"predict": x}, dynamic_shapes={"predict": shapes}, methods=True)
    assert_close(archive.programs["predict"].module()(x[:2]), module.predict(x[:2]))


def test_a_lazy_layer_gets_its_weights():
    module, x = nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d()).eval(), torch.randn(3, 4)
    assert_close(ingot.export(module, x).programs["forward"].module()(x), module(x))


def test_a_layer_that_the_first_call_builds():
    class Late(nn.Module):
        def forward(self, x):
            if "own" not in self._modules:
                self.own = nn.Linear(x.shape[1], 2)
            return self.own(x)

    module, x = Late(), torch.randn(3, 4)
    assert_close(ingot.export(module, x, check=False).programs["forward"].module()(x), module(x))


def test_a_branch_and_a_written_input_that_requires_a_gradient():
    class Branch(nn.Module):
        def forward(self, x):
            return torch.cond(x.relu_().sum() > 3, torch.sin, torch.cos, (x,))

    exported = (
        ingot.export(Branch(), torch.ones(4, requires_grad=True)).programs["forward"].module()
    )
    assert_close(exported(torch.ones(4)), torch.ones(4).sin())
    assert_close(exported(-torch.ones(4)), torch.ones(4))
