"""Trains a small network on synthetic speech, and writes keywords.pt2 and what goes with it.

Usage: python export.py FOLDER, with espeak-ng on PATH.
"""

import io
import math
import random
import subprocess
import sys
import wave
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

WORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go", "zero", "one"]
VOICES = [
    f"{accent}+{kind}" for accent in ("en-us", "en-gb") for kind in ["m1", "m3", "m7", "f2", "f4"]
]
RATE = 22050  # Of espeak-ng.


def network() -> nn.Module:
    """The depthwise separable network of MLPerf Tiny. It takes a second as 49 by 10 features."""

    def block(conv: nn.Conv2d) -> list[nn.Module]:
        return [conv, nn.BatchNorm2d(64), nn.ReLU()]

    layers = block(nn.Conv2d(1, 64, (10, 4), stride=2, padding=(5, 1)))
    for _ in range(4):
        layers += block(nn.Conv2d(64, 64, 3, padding=1, groups=64)) + block(nn.Conv2d(64, 64, 1))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(WORDS)))


def say(word: str) -> Tensor:
    """A second of sound with the word in it, in a voice that chance picks."""
    style = f"-v {random.choice(VOICES)} -s {random.randint(120, 190)} -p {random.randint(25, 75)}"
    sound = subprocess.check_output(["espeak-ng", "--stdout", *style.split(), word])
    with wave.open(io.BytesIO(sound)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(RATE)), dtype=torch.int16) / 32768
    return F.pad(samples, (random.randrange(RATE // 4), RATE))[:RATE] + 0.003 * torch.randn(RATE)


def features(sound: Tensor) -> Tensor:
    """Ten mel-frequency cepstral coefficients for each 20 ms."""
    frames = sound.unfold(0, RATE // 25, RATE // 50) * torch.hann_window(RATE // 25)
    power = torch.fft.rfft(frames).abs().square()
    mels = torch.log1p(torch.linspace(0, RATE / 2, power.shape[1]) / 700)
    centers = torch.linspace(0.1, 2.3, 32)
    bands = (1 - (mels[:, None] - centers).abs() / (centers[1] - centers[0])).relu()
    cosines = torch.cos(math.pi / 32 * (torch.arange(32)[:, None] + 0.5) * torch.arange(10))
    return (power @ bands).log()[None] @ cosines / 32


def train(clips: Tensor, labels: Tensor) -> nn.Module:
    model, epochs = network(), 12
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(clips) // 24)
    for _ in range(epochs):
        for batch in torch.randperm(len(clips)).split(24):
            optimizer.zero_grad()
            F.cross_entropy(model(clips[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def main(folder: Path) -> None:
    (folder / "calibration").mkdir(parents=True, exist_ok=True)
    random.seed(0)
    torch.manual_seed(0)
    clips = torch.stack([features(say(word)) for word in WORDS * 24])
    model = train(clips, torch.arange(len(clips)) % len(WORDS))
    torch.export.save(torch.export.export(model, (clips[:1].clone(),)), folder / "keywords.pt2")
    for number, clip in enumerate(clips[:24]):
        save_file({"0": clip[None].clone()}, folder / "calibration" / f"{number}.safetensors")

    # These stand in for a microphone. The network has heard none of them.
    unheard = torch.stack([features(say(word)) for word in ("yes", "stop", "left")])
    rows = (", ".join(f"{x:.6f}F" for x in clip.flatten()) for clip in unheard)
    words = ", ".join(f'"{word}"' for word in WORDS)
    (folder / "clips.h").write_text(
        f"constexpr const char* kWords[] = {{{words}}};\n"
        f"constexpr float kClips[][49 * 10] = {{{', '.join(f'{{{row}}}' for row in rows)}}};\n"
    )
    (folder / "expected.txt").write_text(" ".join(WORDS[i] for i in model(unheard).argmax(1)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
