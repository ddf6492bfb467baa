"""Speech to test the sample on, and what PyTorch makes of it."""

import subprocess
import wave
from pathlib import Path

import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration

from .export import MODEL


def speak(sentence: str, path: Path) -> Path:
    """Writes a WAV file of 16-bit samples at 16 kHz, with the synthesizer Flite."""
    subprocess.run(["flite", "-voice", "slt", "-t", sentence, "-o", path], check=True)
    return path


class Reference:
    def __init__(self) -> None:
        self.processor = AutoProcessor.from_pretrained(MODEL)
        self.model = WhisperForConditionalGeneration.from_pretrained(MODEL).eval()

    def transcribe(self, path: Path) -> str:
        """Takes a file such as `speak` writes."""
        with wave.open(str(path)) as file:
            frames = bytearray(file.readframes(file.getnframes()))
        sound = torch.frombuffer(frames, dtype=torch.int16) / 32768
        heard = self.processor(sound.numpy(), sampling_rate=16_000, return_tensors="pt")
        tokens = self.model.generate(heard.input_features, task="transcribe")
        return self.processor.decode(tokens[0], skip_special_tokens=True).strip()
