"""--calibrate and --max-error."""

import json
import shlex

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim

from conformance.comparison import relative_error


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 7, padding=3), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(
            *(nn.Conv2d(32, 48, 3, padding="same"), nn.BatchNorm2d(48), nn.Hardswish()),
            *(nn.Conv2d(48, 48, 3, padding=1, groups=48, bias=False), nn.ReLU()),
            nn.Conv2d(48, 32, 1),
        )

    def forward(self, image):
        x = self.stem(image)
        for _ in range(2):  # One layer has two inputs.
            x = x + self.block(x)
        return x


@pytest.fixture
def save_inputs(tmp_path):
    def save_inputs(calls):
        names = [f"real{number}.safetensors" for number in range(len(calls))]
        for name, x in zip(names, calls, strict=True):
            save_file({"0": x}, tmp_path / name)
        return ["--calibrate", *names]

    return save_inputs


@pytest.fixture
def blocks(export):
    torch.manual_seed(0)
    model = Blocks().requires_grad_(False)
    return model, export(model, torch.randn(2, 3, 40, 40), dynamic_shapes=({0: Dim("batch")},))


def test_convolutions_pass_bytes_to_each_other(blocks, save_inputs, ingot, run_model, tmp_path):
    model, archive = blocks
    options = ["--precision", "int8", *save_inputs(list(torch.randn(4, 3, 3, 40, 40)))]
    x = torch.randn(5, 3, 40, 40)
    [got] = run_model(archive, (x,), options=options)
    assert 1e-3 < relative_error(got["0"], model(x)) < 0.03
    ingot("compile", archive, *options)
    source = (tmp_path / "model.cpp").read_text()
    assert "quantized_depthwise_convolution(" in source and "allows_winograd" in source
    assert "arena<float>" not in source
    layers = json.loads(ingot("inspect", archive, "--json", *options).stdout)["layers"]
    assert {layer["precision"] for layer in layers} == {"int8"}
    assert "block.0" in ingot("verify", archive, *options).stdout


class Inpainter(nn.Module):
    """Its last channel is a mask, and the others pass through where that is zero."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 32, 5, padding=2), nn.Conv2d(32, 3, 3, padding=1)

    def forward(self, x):
        hidden = self.first(x)
        filled = torch.where(x[:, 3:] == 1, self.second(hidden), x[:, :3])
        return filled, x + 280, hidden.abs()


def test_other_readers_get_values_that_are_not_rounded(export, save_inputs, run_model):
    torch.manual_seed(0)
    model, images = Inpainter().requires_grad_(False), torch.rand(5, 1, 4, 32, 32)
    images[:, :, 3].round_()
    x, *others = images.clone()
    options = ["--precision", "int8", *save_inputs([each.clone() for each in others])]
    [got] = run_model(export(model, x.clone()), (x.clone(),), options=options)
    assert relative_error(got["0"], model(x)[0]) < 0.02
    assert got["1"].equal(x + 280)
    assert len(got["2"][0, 0].unique()) > 256


def test_a_channel_that_calibration_never_sees(export, save_inputs, ingot, run_model):
    torch.manual_seed(0)
    model, (x, real) = nn.Conv2d(32, 32, 3).requires_grad_(False), torch.randn(2, 1, 32, 30, 30)
    real[:, :4] = 0
    archive = export(model, x.clone())
    options = ["--precision", "int8", *save_inputs([real.clone()])]
    [got] = run_model(archive, (x.clone(),), options=options)
    assert relative_error(got["0"], model(x)) < 0.03
    save_inputs([torch.zeros_like(x)])
    assert "other than zero" in ingot("compile", archive, *options, status=1).stderr


def test_repack_calibrates_its_checkpoint(blocks, save_inputs, export, ingot, tmp_path):
    model, archive = blocks
    options = ["--precision", "int8", *save_inputs(list(torch.randn(2, 3, 3, 40, 40)))]
    ingot("compile", archive, "-o", "first", *options)
    ingot("repack", archive, "--weights", "first/model.weights", "-o", "same.weights", *options)
    first = (tmp_path / "first" / "model.weights").read_bytes()
    assert (tmp_path / "same.weights").read_bytes() == first

    model.stem[0].weight *= 3
    save_file(model.state_dict(), tmp_path / "new.safetensors")
    checkpoint = "--weights", "new.safetensors", "--against", "first/model.cpp"
    ingot("repack", archive, *checkpoint, "-o", "new.weights", *options)
    export(model, torch.randn(2, 3, 40, 40), dynamic_shapes=({0: Dim("batch")},))
    ingot("compile", archive, "-o", "second", *options)
    second = (tmp_path / "second" / "model.weights").read_bytes()
    assert (tmp_path / "new.weights").read_bytes() == second != first


@pytest.fixture
def layers(export):
    """With inputs that vary in few directions, as real ones do."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(200, 200, bias=False) for _ in range(3)))
    mixing = torch.randn(200, 200) * 0.9 ** torch.arange(200)[:, None]
    inputs = torch.randn(5, 300, 200) @ mixing
    return model.requires_grad_(False), export(model, inputs[0].clone()), list(inputs.clone())


def test_calibrated_4_bit_weights_are_more_accurate(layers, save_inputs, run_model):
    model, archive, (x, *others) = layers
    [plain] = run_model(archive, (x,), options=["--precision", "int4"])
    [fitted] = run_model(archive, (x,), options=["--precision", "int4", *save_inputs(others)])
    assert relative_error(fitted["0"], model(x)) < relative_error(plain["0"], model(x)) / 2


@pytest.mark.parametrize(("precision", "limit"), [("int8", 0.015), ("int4", 0.018)])
def test_max_error_widens_just_enough(
    layers, save_inputs, ingot, run_model, tmp_path, precision, limit
):
    model, archive, inputs = layers
    calibration = save_inputs(inputs)
    options = "--precision", precision, "--max-error", limit, *calibration
    printed = shlex.split(
        ingot("compile", archive, "-o", "chosen", *options).stdout.splitlines()[1]
    )
    assert 0 < printed.count("--keep") < 3
    ingot("compile", archive, "-o", "again", *printed, *calibration)
    chosen, again = (tmp_path / folder / "model.weights" for folder in ("chosen", "again"))
    assert chosen.read_bytes() == again.read_bytes()
    [got] = run_model(archive, (inputs[0],), options=[*printed, *calibration])
    assert relative_error(got["0"], model(inputs[0])) <= limit


def test_what_cannot_be_done_is_refused(layers, save_inputs, ingot):
    _, archive, inputs = layers
    calibration = save_inputs(inputs)
    assert "--calibrate" in ingot("compile", archive, "--max-error", "0.1", status=2).stderr
    assert (
        "above zero" in ingot("compile", archive, "--max-error", "0", *calibration, status=2).stderr
    )
    assert "--keep" in ingot("repack", archive, "--max-error", "1", *calibration, status=2).stderr
    assert (
        "out of reach"
        in ingot("compile", archive, "--max-error", "1e-12", *calibration, status=1).stderr
    )
    assert "changes nothing" in ingot("compile", archive, *calibration).stderr
    wrong = save_inputs([torch.randn(7)])
    assert (
        "real0.safetensors"
        in ingot("compile", archive, "--precision", "int4", *wrong, status=1).stderr
    )
    assert "absent" in ingot("compile", archive, "--calibrate", "absent", status=1).stderr
