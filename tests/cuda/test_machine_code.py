"""What nvcc makes of the kernels of layers at the sizes of large models."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks import workloads
from conformance.targets import real_nvcc


class Layers(nn.Module):
    """A stage of a convolutional network, then a transformer's block, then a recurrent layer."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 64, 7, stride=4, padding=3)
        self.block = nn.Conv2d(64, 768, 3, stride=4, padding=1)
        self.depthwise = nn.Conv2d(768, 768, 7, padding=3, groups=768)
        self.norm = nn.LayerNorm(768)
        self.up, self.down = nn.Linear(768, 3072), nn.Linear(3072, 768)
        self.recurrent = nn.GRU(768, 32)

    def forward(self, image, wide):
        x = self.depthwise(self.block(self.stem(image).relu())).flatten(2).mT
        heads = self.norm(x).unflatten(2, (12, 64)).transpose(1, 2)
        x = x + F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).flatten(2)
        return self.recurrent(self.down(F.gelu(self.up(x))))[0], F.silu(wide) * wide


def kernels_in(ptx):
    return dict(re.findall(r"\.entry (\w+)\((.*?)\n}", ptx, re.DOTALL))


def check_machine_code(source, architecture):
    """Builds a single file with no special flag. Returns the PTX of each kernel."""
    command = real_nvcc(), "-std=c++17", f"-arch={architecture}", "-c", source.name
    done = subprocess.run(
        [*command, "--keep", "-Xptxas=-v"], cwd=source.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr
    spills = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", done.stderr)
    assert spills
    assert [name for name, count in spills if count != "0"] == []
    kernels = kernels_in(source.with_suffix(".ptx").read_text())
    own = re.search(
        r"^namespace kernels {.*?^}  // namespace kernels", source.read_text(), re.M | re.S
    )
    functions = re.findall(r"__global__ void \S+\s+(\w+)\((.*?)^}", own[0], re.M | re.S)
    assert functions
    for name, text in functions:
        [ptx] = [ptx for entry, ptx in kernels.items() if f"kernels{len(name)}{name}E" in entry]
        check_packets(name, text, ptx)
    return kernels


def check_packets(name, text, ptx):
    widest = r"\.global(?:\.nc)?\.(?:v4\.[bfu]32|v2\.[bfu]64)"
    if re.search(r"Packet<(float, 4|ingot::Half, 8)> packet", text):
        assert re.search("st" + widest, ptx), name
        assert "load_packet" not in text or re.search("ld" + widest, ptx), name
    if "/*kCopyBytes=*/16" in text:
        assert re.search(r"cp\.async\.cg.*, 16", ptx), name


def compile_single_file(module, inputs, folder):
    torch.export.save(torch.export.export(module.eval(), inputs), folder / "model.pt2")
    options = "--target", "cuda", "--single-file", "--standalone"
    subprocess.run(["ingot", "compile", "model.pt2", *options], cwd=folder, check=True)
    return folder / "model.cu"


@pytest.mark.parametrize(("dtype", "architecture"), [(torch.float, "sm_90"), (torch.half, "sm_80")])
def test_layers(dtype, architecture, tmp_path):
    inputs = torch.ones(1, 3, 224, 224, dtype=dtype), torch.ones(64, 1536, dtype=dtype)
    source = compile_single_file(Layers().to(dtype), inputs, tmp_path)
    kernels = check_machine_code(source, architecture)
    [silu] = [ptx for name, ptx in kernels.items() if "silu" in name]
    assert "st.global.v4" in silu
    assert any("mma.sync" in ptx for ptx in kernels.values())
    if dtype == torch.half:
        assert "cvt.f32.f16" in silu
        assert silu.count(";") < 250  # In software, the conversions alone take twice as many.


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", workloads.LARGE)
def test_large_model(name, architecture, tmp_path, pytestconfig):
    if not pytestconfig.getoption("extended"):
        pytest.skip("it takes minutes: give --extended")
    source = compile_single_file(*workloads.build(name), tmp_path)
    assert "/*can_capture=*/true" in source.read_text()
    check_machine_code(source, architecture)


def test_every_special_function_has_a_device_form(tmp_path):
    include = Path(__file__).parents[2] / "runtime_support" / "include"
    headers = sorted((include / "ingot" / "math").glob("*.h"))
    text = "".join(header.read_text() for header in headers)
    real = re.findall(r"^INGOT_HOST_DEVICE inline double (\w+)\(([^)]*)\)", text, re.M)
    calls = [
        f"x[0] += special::{name}({', '.join(['x[1]'] * (parameters.count(',') + 1))});"
        for name, parameters in real
        if "RandomStream" not in parameters
    ]
    unary = re.findall(
        r"^INGOT_STANDARD\((\w+)|Complex<Real> (\w+)\(Complex<Real> z\) {$", text, re.M
    )
    calls += [f"*z = complex::{first or second}(*z);" for first, second in unary]
    assert len(calls) > 50
    (tmp_path / "all.cu").write_text(
        "".join(f'#include "{header}"\n' for header in headers)
        + "using namespace ingot::math;\n"
        + f"__global__ void call_all(double* x, ingot::Complex<float>* z) {{{''.join(calls)}}}"
    )
    command = real_nvcc(), "-std=c++17", "-Werror", "all-warnings", "-I", include, "-ptx", "all.cu"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
