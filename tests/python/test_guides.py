"""The code of the guides to Python and to leaving TorchScript does what they say."""

import pytest
import torch

import ingot
from guides import code_blocks, run_python, shell


def test_the_python_guide():
    assert isinstance(run_python("python.md")["model"], ingot.Model)  # Its blocks assert the rest.


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_the_torchscript_guide(tmp_path, monkeypatch):
    page = "from-torchscript.md"
    monkeypatch.chdir(tmp_path)
    features = torch.arange(1.0, 7.0).view(2, 3)
    want = run_python(page)["model"](features)
    torch.testing.assert_close(ingot.compile("converted.pt2")(features), want)

    (tmp_path / "main.cpp").write_text(code_blocks(page, "cpp")[1])
    shell(code_blocks(page, "sh")[0], tmp_path)
    assert float(shell("./a.out", tmp_path)) == pytest.approx(want[0][1, 0].item(), abs=1e-5)
