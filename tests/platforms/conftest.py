"""The generated files that the tests here share, and the check of a program built from them."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from conformance.comparison import LAYER_ERRORS, assert_close, magnitude, relative_error
from platforms.building import run, tool
from platforms.tour import DYNAMIC_SHAPES, OPTIONS, Tour, make_inputs


@dataclass
class Generated:
    sources: Path
    inputs: dict[str, torch.Tensor]
    expected: dict[str, list[torch.Tensor]]

    @property
    def archive(self):
        return self.sources.with_name("tour.pt2")

    def check(self, *command, **variables):
        """Runs a driver, compares its outputs with eager's, and gives its instruction set."""
        environment = {key: value for key, value in os.environ.items() if key != "INGOT_ISA"}
        with tempfile.TemporaryDirectory() as folder:
            self._write_files(Path(folder))
            isa = run(*command, cwd=folder, env=environment | variables).strip()
            rest = bytearray(Path(folder, "outputs").read_bytes())
        for group, tensors in self.expected.items():
            for number, want in enumerate(tensors):
                got, rest = (
                    torch.frombuffer(rest[: want.nbytes], dtype=want.dtype),
                    rest[want.nbytes :],
                )
                name = f"{group}[{number}] on {isa}"
                if group in LAYER_ERRORS:
                    assert relative_error(got, want) < LAYER_ERRORS[group], name
                elif group == "stored":  # Stored integers meet 15 bits of each input.
                    assert_close(name, got, want, 0, 2**-14 * magnitude(want))
                else:
                    assert_close(name, got, want, 1e-4, 1e-5 * magnitude(want))
        assert not rest
        return isa

    def _write_files(self, folder):
        for name, tensor in self.inputs.items():
            (folder / name).write_bytes(tensor.numpy().tobytes())
        weights = bytearray((self.sources / "tour.weights").read_bytes())
        (folder / "größe 模型.weights").write_bytes(weights)
        (folder / "live.weights").write_bytes(weights)
        weights[int.from_bytes(weights[24:32], "little")] ^= 0xFF  # The first byte of the data.
        (folder / "next.weights").write_bytes(weights)


@pytest.fixture(scope="session")
def tour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    torch.manual_seed(0)
    model, inputs = Tour().eval(), make_inputs()
    archive = folder / "tour.pt2"
    torch.export.save(torch.export.export(model, inputs, dynamic_shapes=DYNAMIC_SHAPES), archive)
    run("ingot", "compile", archive, *OPTIONS, "--standalone", "-o", folder / "sources")
    with torch.no_grad():
        expected = model(*inputs)
    names = "image", "sequence", "values", "small"
    return Generated(folder / "sources", dict(zip(names, inputs, strict=True)), expected)


@pytest.fixture
def wine(request, tmp_path):
    """The variables for a Wine of the test's own."""
    if not request.config.getoption("platforms"):
        pytest.skip("see ./dev platforms")
    server = tool("wineserver")
    variables = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    # Without these, a new prefix offers to download a browser and .NET, and a crash opens a window.
    yield variables | {"WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe="}
    subprocess.run([server, "--wait"], env=os.environ | variables, timeout=60)
