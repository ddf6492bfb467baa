"""samples/c_caller, built as its README says, gives PyTorch's results."""

import runpy
import subprocess
from pathlib import Path

import torch

SOURCE = Path(__file__).parents[2] / "samples" / "c_caller"


def test_c_caller(tmp_path):
    script = runpy.run_path(str(SOURCE / "export.py"))
    model = script["train"]()
    script["export"](model, tmp_path)
    subprocess.run(["cmake", "-S", SOURCE, "-B", tmp_path, "-GNinja"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)

    def run(text, *arguments):
        command = [tmp_path / "c_caller", *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    points, arms = script["spirals"](513)  # Two full batches, and one of a single point.
    done = run("".join(f"{x} {y}\r\n" for x, y in points.tolist()))
    got = torch.tensor([float(word) for word in done.stdout.split()]).view(-1, 2)
    want = model(points)
    assert done.returncode == 0
    assert got[:, 0].tolist() == want["arm"].tolist()
    torch.testing.assert_close(got[:, 1], want["confidence"], rtol=0, atol=1e-5)
    assert (got[:, 0] == arms).float().mean() > 0.95

    assert run("1 2 3").stderr == "c_caller: each point must be two numbers\n"
    refused = run("1 2", tmp_path / "spirals.pt2")
    assert refused.returncode == 1
    assert "weights file" in refused.stderr
