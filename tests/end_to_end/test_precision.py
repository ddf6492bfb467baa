"""What docs/precision.md promises."""

import json
import os

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim

from conformance.cases.quantized_layers import convolutions, linear_layers
from conformance.comparison import LAYER_ERRORS, relative_error

BITS = {"fp16": 16, "bf16": 16, "int8": 8, "int4": 5}


class Layers(nn.Module):
    """Each output has passed through one weight."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(200, 70)
        self.tied = nn.Embedding(90, 200)
        self.table = nn.Embedding(50, 75)
        self.convolution = nn.Conv2d(6, 20, 3, padding=1, groups=2)
        self.transposed = nn.ConvTranspose1d(9, 8, 3, stride=2)

    def forward(self, x, ids, image):
        return (
            self.linear(x).relu(),
            self.tied(ids),
            nn.functional.linear(x.flip(1), self.tied.weight),
            self.table(ids),
            self.convolution(image),
            self.transposed(image[0]),
        )


def layer_inputs(rows):
    return torch.randn(rows, 200), torch.randint(50, (rows,)), torch.randn(1, 6, 9, 11)


def report(ingot, archive, *options):
    return json.loads(ingot("inspect", archive, "--json", *options).stdout)


@pytest.mark.parametrize("precision", LAYER_ERRORS)
def test_each_kind_of_layer_stays_close(export, run_model, monkeypatch, precision):
    torch.manual_seed(0)
    model, rows = Layers().requires_grad_(False), {0: Dim("rows")}
    archive = export(model, *layer_inputs(5), dynamic_shapes=(rows, rows, None))
    calls = [layer_inputs(1), layer_inputs(23)]
    for dot_products in "1", "0":
        monkeypatch.setitem(os.environ, "INGOT_DOT_PRODUCTS", dot_products)
        # Layers that are named take their precision, however small they are.
        outputs = run_model(archive, *calls, options=["--standalone", "--keep", f"*={precision}"])
        for call, got in zip(calls, outputs, strict=True):
            for number, want in enumerate(model(*call)):
                assert got[str(number)].dtype == torch.float32
                error = relative_error(got[str(number)], want)
                # With a far smaller error, nothing was narrow.
                assert LAYER_ERRORS[precision] / 20 < error < LAYER_ERRORS[precision], number


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(512, 256)
        self.block = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256))

    def forward(self, ids):
        return self.block(self.embedding(ids)) @ self.embedding.weight.T


@pytest.fixture
def tied(export):
    torch.manual_seed(0)
    return export(Tied(), torch.arange(7))


def test_weights_shrink_and_a_tied_table_is_stored_once(ingot, tied):
    for precision, bits in BITS.items():
        size = report(ingot, tied, "--precision", precision)["weight_bytes"]
        assert size == pytest.approx((512 + 2 * 256) * 256 * bits / 8, rel=0.05), precision


def test_modules_are_kept_by_name(ingot, tied):
    options = "--precision", "int4", "--keep", "block.*=int8", "--keep", "block.2"
    layers = {
        layer["name"]: layer["precision"] for layer in report(ingot, tied, *options)["layers"]
    }
    assert (layers["embedding"], layers["block.0"], layers["block.2"]) == ("int4", "int8", "fp32")
    refusal = ingot("inspect", tied, "--precision", "int8", "--keep", "embeding", status=1).stderr
    assert "matches no module" in refusal and '"embedding"' in refusal
    assert "must be fp32" in ingot("inspect", tied, "--keep", "block=int3", status=1).stderr
    assert "int3" in ingot("inspect", tied, "--precision", "int3", status=2).stderr


def test_layers_stay_wide_where_that_is_faster(export, ingot):
    layers = nn.Conv2d(3, 128, 3), nn.Conv2d(128, 48, 3), nn.Conv2d(48, 64, 1), nn.Conv2d(64, 64, 3)
    archive = export(nn.Sequential(*layers), torch.randn(1, 3, 40, 40))
    found = report(ingot, archive, "--precision", "int8")["layers"]
    assert [layer["precision"] for layer in found] == ["fp32", "fp32", "fp32", "int8"]
    assert found[0]["reason"] == "faster so"


class Widened(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("halves", torch.randn(256, 256).bfloat16())
        self.register_buffer("bytes", torch.randint(-128, 128, (256, 256), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(256, 1))
        self.norm = nn.BatchNorm1d(256)

    def forward(self, x):
        return self.norm(x @ self.halves.float().T), self.norm(x @ (self.bytes * self.scales).T)


def test_folding_widens_no_stored_tensor(export, ingot):
    archive = export(Widened(), torch.randn(3, 256))
    assert report(ingot, archive)["weight_bytes"] < 1.05 * 3 * 256 * 256
    ingot("verify", archive)


def test_repack_refuses_integers_that_no_longer_fit_four_bits(export, ingot, tmp_path):
    model = Widened()
    model.bytes.clamp_(-8, 7)
    archive = export(model, torch.randn(3, 256))
    assert report(ingot, archive)["weight_bytes"] < 1.05 * 2.5 * 256 * 256
    model.bytes[5, 5] = 8
    save_file(model.state_dict(), tmp_path / "new.safetensors")
    refusal = ingot("repack", archive, "--weights", "new.safetensors", status=1).stderr
    assert "bytes" in refusal and "4-bit" in refusal


def test_verify_names_the_layer_that_costs_most(ingot, tied):
    options = "--precision", "fp16", "--keep", "block.0=int4"
    lines = ingot("verify", tied, *options).stdout.splitlines()
    assert "relative error" in lines[1] and "cosine" in lines[1]
    alone, left, name = lines[4].split()
    assert name == "block.0" and float(alone) > 0.02 and float(left) < 0.002
    assert "--keep" in ingot("verify", tied, *options, "--tolerance", "0.01", status=1).stderr


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_16_bit_archive_keeps_its_weights_as_they_are(export, ingot, run_model, dtype):
    model, ids = Tied().to(dtype), torch.arange(7)
    archive = export(model, ids)
    assert report(ingot, archive)["weight_bytes"] <= 2 * (2 * 512 + 2 * 257) * 256
    [got] = run_model(archive, (ids,))
    assert got["0"].dtype == dtype
    assert relative_error(got["0"], model(ids).detach()) < 2 * torch.finfo(dtype).eps


def test_weights_of_another_precision_are_refused_and_repack_takes_the_option(
    ingot, tied, tmp_path
):
    ingot("compile", tied, "-o", "out", "--precision", "int8")
    shipped = tmp_path / "out" / "model.weights"
    ingot("repack", tied, "-o", "again.weights", "--against", shipped, "--precision", "int8")
    assert (tmp_path / "again.weights").read_bytes() == shipped.read_bytes()
    refusal = ingot("repack", tied, "-o", "wide.weights", "--against", shipped, status=1).stderr
    assert "--precision int8" in refusal


@pytest.mark.parametrize("is_decomposed", [False, True])
@pytest.mark.parametrize(
    ("make", "shape"), [(linear_layers, (3, 2, 900)), (convolutions, (3, 12, 10, 13))]
)
def test_a_quantized_archive_multiplies_its_integers(ingot, tmp_path, make, shape, is_decomposed):
    program = torch.export.export(make(), (torch.randn(shape),))
    torch.export.save(
        program.run_decompositions() if is_decomposed else program, tmp_path / "q.pt2"
    )
    ingot("compile", "q.pt2", "-o", "out", "--standalone")
    source = (tmp_path / "out" / "q.cpp").read_text()
    assert "ingot::QuantizedConvolution" in source
    assert "ingot::Gemm" not in source
    # Decomposed, an uneven "same" pads real numbers, so that one layer is not given bytes.
    assert source.count("ingot::LevelsConvolution ") == (is_decomposed and make is convolutions)
    assert "ingot::Convolution " not in source


@pytest.mark.parametrize("scale", [1e7, 1e-6])
def test_weights_beyond_fp16_are_refused(export, ingot, scale):
    model = nn.Sequential(nn.Linear(256, 256)).requires_grad_(False)
    model[0].weight *= scale
    done = ingot("compile", export(model, torch.randn(2, 256)), "--precision", "fp16", status=1)
    assert "0.weight" in done.stderr and "range of fp16" in done.stderr
