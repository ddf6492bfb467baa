"""Archives from torchao itself, and the recipes of docs/precision.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from conformance.comparison import relative_error

quantization = pytest.importorskip("torchao.quantization", reason="needs ./dev torchao")

from torchao.utils import unwrap_tensor_subclass  # noqa: E402

from benchmarks import torchao_layers  # noqa: E402

MANUAL = Path(__file__).parents[2] / "docs" / "precision.md"
CONFIGS = {name: torchao_layers.config(name) for name in torchao_layers.SCHEMES} | {
    "int8_groups": quantization.Int8WeightOnlyConfig(granularity=quantization.PerGroup(64)),
    "int8_asymmetric": quantization.Int8DynamicActivationInt8WeightConfig(
        act_mapping_type=quantization.MappingType.ASYMMETRIC
    ),
}


def ingot(folder, *arguments):
    done = subprocess.run(["ingot", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run(folder, archive, x, *options):
    save_file({"0": x}, folder / "in")
    ingot(folder, "run", archive, "--standalone", "--input", "in", "--output", "out", *options)
    return load_file(folder / "out")["0"].clone()


def bytes_of(tensor):
    if not hasattr(tensor, "__tensor_flatten__"):
        return tensor.nbytes
    return sum(bytes_of(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0])


def weight_bytes(folder, *options):
    return json.loads(ingot(folder, "inspect", "model.pt2", "--json", *options))["weight_bytes"]


def save(folder, model, form, dtype=torch.float32):
    if form == "unwrapped":
        unwrap_tensor_subclass(model)
    sample, rows = torch.randn(2, 4, 1280, dtype=dtype), {1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(model, (sample,), dynamic_shapes=(rows,))
    program = program.run_decompositions() if form == "decomposed" else program
    torch.export.save(program, folder / "model.pt2")


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        ("subclasses", torch.float32),
        ("unwrapped", torch.float32),
        ("decomposed", torch.float32),
        ("subclasses", torch.bfloat16),
    ],
    ids=str,
)
@pytest.mark.parametrize("scheme", CONFIGS)
@torch.no_grad()
def test_integers_stay_integers(tmp_path, scheme, form, dtype):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1280, 208), nn.ReLU()).to(dtype).eval()
    quantization.quantize_(model, CONFIGS[scheme])
    x = torch.randn(2, 11, 1280, dtype=dtype)
    expected, stored = model(x), sum(map(bytes_of, model.state_dict().values()))
    save(tmp_path, model, form, dtype)
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2
    assert relative_error(run(tmp_path, "model.pt2", x), expected) < tolerance

    size = weight_bytes(tmp_path)
    assert size < min(1.1 * stored, (0.7 if "int4" in scheme else 1.1) * 1280 * 208)
    ingot(tmp_path, "compile", "model.pt2")
    source = (tmp_path / "model.cpp").read_text()
    assert re.search(r"gemm_levels\(|quantized_convolution\(", source)
    assert "ingot::Gemm " not in source


@pytest.mark.parametrize("capability", ["default", "avx2", "avx512"])
def test_packed_weights_are_read_whichever_cpu_packed_them(tmp_path, monkeypatch, capability):
    if capability == "avx512" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("needs AVX-512")
    script = """if True:
        import torch
        from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig
        from torchao.quantization import quantize_
        model, x = torch.nn.Sequential(torch.nn.Linear(512, 208)).eval(), torch.randn(3, 512)
        torch.nn.init.normal_(model[0].weight)  # As trained weights nearly are.
        quantize_(model, PrototypeInt4WeightOnlyConfig(group_size=32))
        with torch.no_grad():
            torch.save((x, model(x)), "call")
            torch.export.save(torch.export.export(model, (x,)), "model.pt2")
    """
    with monkeypatch.context() as patch:
        patch.setenv("ATEN_CPU_CAPABILITY", capability)
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    x, expected = torch.load(tmp_path / "call")
    assert relative_error(run(tmp_path, "model.pt2", x), expected) < 1e-4


@torch.no_grad()
def test_packed_weights_whose_extremes_lack_the_last_codes(tmp_path):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(1280, 512)).eval(), torch.randn(2, 3, 1280)
    config = type(CONFIGS["int4_packed"])(group_size=128, int4_choose_qparams_algorithm="hqq")
    quantization.quantize_(model, config)
    save(tmp_path, model, "subclasses")
    assert relative_error(run(tmp_path, "model.pt2", x), model(x)) < 1e-4


class Twice(nn.Module):
    """Decomposed, its second call is a product of batches."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1280, 1280)

    def forward(self, x):
        return self.layer(self.layer(x).mT.contiguous().mT)


@pytest.mark.parametrize("scheme", ["int4_weights", "int4_packed"])
@torch.no_grad()
def test_a_layer_is_stored_once_and_as_it_is(tmp_path, scheme):
    model, x = Twice().eval(), torch.randn(2, 3, 1280)
    quantization.quantize_(model, CONFIGS[scheme])
    save(tmp_path, model, "decomposed")
    assert relative_error(run(tmp_path, "model.pt2", x), model(x)) < 1e-4
    assert weight_bytes(tmp_path) < 0.7 * 1280 * 1280


@torch.no_grad()
def test_a_limit_on_the_error_widens_nothing(tmp_path):
    model = nn.Sequential(nn.Linear(1280, 208)).eval()
    quantization.quantize_(model, CONFIGS["int8_weights"])
    save(tmp_path, model, "subclasses")
    save_file({"0": torch.randn(2, 9, 1280)}, tmp_path / "real")
    limit = "--calibrate", "real", "--max-error", "1e-3"
    assert weight_bytes(tmp_path, *limit) == weight_bytes(tmp_path)


@torch.no_grad()
def test_repack_takes_what_torchao_saves(tmp_path):
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict

    old, new = (nn.Sequential(nn.Linear(1280, 208)).eval() for _ in range(2))
    for model in old, new:
        quantization.quantize_(model, CONFIGS["int8_weights"])
    save(tmp_path, old, "subclasses")
    save_file(flatten_tensor_state_dict(new.state_dict())[0], tmp_path / "new.safetensors")
    ingot(tmp_path, "repack", "model.pt2", "--weights", "new.safetensors", "-o", "new.weights")
    x = torch.randn(2, 3, 1280)
    assert relative_error(run(tmp_path, "model.pt2", x, "--weights", "new.weights"), new(x)) < 1e-4


@torch.no_grad()
def test_a_precision_encodes_such_weights_anew(tmp_path):
    model = nn.Sequential(nn.Linear(1280, 208)).eval()
    quantization.quantize_(model, CONFIGS["int8_weights"])
    x = torch.randn(2, 11, 1280)
    save(tmp_path, model, "subclasses")
    assert (
        1e-3 < relative_error(run(tmp_path, "model.pt2", x, "--precision", "int8"), model(x)) < 0.02
    )


@pytest.mark.parametrize("name", ["torchao", "pt2e"])
@torch.no_grad()
def test_the_manuals_recipes(tmp_path, monkeypatch, name):
    [recipe] = (
        block
        for block in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        if f'"{name}.pt2"' in block
    )
    torch.manual_seed(0)
    layers = nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, groups=32), nn.Flatten()
    model, x = nn.Sequential(*layers, nn.Linear(512, 64)).eval(), torch.randn(2, 16, 8, 8)
    names = {"torch": torch, "model": model, "inputs": (x,), "real_inputs": [(x,), (-x,)]}
    monkeypatch.chdir(tmp_path)
    exec(recipe, names)
    assert relative_error(run(tmp_path, f"{name}.pt2", x), names["model"](x)) < 0.01
