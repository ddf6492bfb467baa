"""However a stream is cut into blocks, the sample gives eager PyTorch's result."""

import random
import runpy
import subprocess
import wave
from pathlib import Path

import torch

SOURCE = Path(__file__).parents[2] / "samples" / "audio_effect"
FRAMES = 30_011  # The echo's ring wraps twice.


def write_wav(path, frames, width):
    """`frames` is [frames, channels] of int16, which wider samples hold in their top bytes."""
    samples = (frames.int() << 16).view(torch.uint8).view(-1, 4)[:, -width:]
    with wave.open(str(path), "wb") as file:
        file.setparams((frames.shape[1], width, 48_000, 0, "NONE", ""))
        file.writeframes(samples.contiguous().numpy().tobytes())


def read_wav(path):
    return torch.frombuffer(bytearray(path.read_bytes()[44:]), dtype=torch.float32).view(-1, 2)


@torch.no_grad()
def test_any_blocks_give_eagers_result(tmp_path):
    script = runpy.run_path(str(SOURCE / "export.py"))
    script["main"](tmp_path)
    subprocess.run(["cmake", "-S", SOURCE, "-B", tmp_path, "-GNinja"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    dry, wet = tmp_path / "dry é.wav", tmp_path / "wet.wav"

    def play(*arguments):
        command = [tmp_path / "audio_effect", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    def eager(channel):
        effect = script["Overdrive"]()
        return torch.cat([effect(block) for block in channel.split(10_000)])

    torch.manual_seed(0)
    frames = torch.randint(-20_000, 20_000, (FRAMES, 2), dtype=torch.int16)
    want = torch.stack([eager(channel) for channel in frames.T / 32768], 1)
    uneven = random.Random(0).choices(range(1, 1025), k=60)
    for width, blocks in [(2, []), (2, [1]), (3, [1024]), (4, [61, 62, 63, 2]), (2, uneven)]:
        write_wav(dry, frames, width)
        assert play(dry, wet, *blocks).returncode == 0
        torch.testing.assert_close(read_wav(wet), want, rtol=0, atol=1e-5)

    assert "is 1025, but must be from" in play(dry, wet, 1025).stderr
    assert "0 is not a size" in play(dry, wet, 0).stderr
    assert "is not a WAV file" in play(__file__, wet).stderr
