"""Downloads Whisper-tiny and writes whisper.pt2 and vocabulary.txt.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.pt2_archive._package import package_pt2
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers import AutoFeatureExtractor, AutoTokenizer, WhisperForConditionalGeneration
from transformers.convert_slow_tokenizer import bytes_to_unicode

MODEL = "openai/whisper-tiny"
WINDOW_SAMPLES = 30 * 16_000
PROMPT_TOKENS = 4  # The start of a transcript, its language, its task and "no timestamps".


class Whisper(nn.Module):
    """What the two methods share: the weights, and the keys and values of what was heard."""

    def __init__(self, model: WhisperForConditionalGeneration) -> None:
        super().__init__()
        self.model = model
        config = model.config
        self.heads = config.decoder_attention_heads
        self.head_size = config.d_model // self.heads
        shape = config.decoder_layers, 1, self.heads, config.max_source_positions, self.head_size
        self.heard_keys = nn.Buffer(torch.zeros(shape))
        self.heard_values = nn.Buffer(torch.zeros(shape))

    def split_heads(self, rows: Tensor) -> Tensor:
        return rows.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Listen(Whisper):
    """Takes 30 seconds of sound, and keeps each decoder layer's cross-attention keys and values."""

    def __init__(self, model: WhisperForConditionalGeneration) -> None:
        super().__init__(model)
        filters = AutoFeatureExtractor.from_pretrained(MODEL).mel_filters
        self.mel_filters = nn.Buffer(torch.tensor(filters.T, dtype=torch.float32))

    def log_mel(self, sound: Tensor) -> Tensor:
        spectra = torch.stft(sound, 400, 160, window=torch.hann_window(400), return_complex=True)
        power = spectra.real**2 + spectra.imag**2
        levels = (self.mel_filters @ power[:, :-1]).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    def forward(self, sound: Tensor) -> None:
        heard = self.model.get_encoder()(self.log_mel(sound)[None]).last_hidden_state
        for index, layer in enumerate(self.model.get_decoder().layers):
            self.heard_keys[index] = self.split_heads(layer.encoder_attn.k_proj(heard))
            self.heard_values[index] = self.split_heads(layer.encoder_attn.v_proj(heard))


class Cache(nn.Module):
    """One decoder layer's self-attention keys and values."""

    def __init__(self, heads: int, slots: int, size: int) -> None:
        super().__init__()
        self.keys = nn.Buffer(torch.zeros(1, heads, slots, size))
        self.values = nn.Buffer(torch.zeros(1, heads, slots, size))

    def forward(self, positions: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        self.keys.index_copy_(2, positions, keys)
        self.values.index_copy_(2, positions, values)
        return self.keys, self.values


class Decode(Whisper):
    """Appends tokens to the transcript at `start`, and gives the likeliest token after them."""

    def __init__(self, model: WhisperForConditionalGeneration) -> None:
        super().__init__(model)
        config, rules = model.config, model.generation_config
        self.slots = config.max_target_positions
        self.caches = nn.ModuleList(
            Cache(self.heads, self.slots, self.head_size) for _ in range(config.decoder_layers)
        )
        self.languages = min(rules.lang_to_id.values()), max(rules.lang_to_id.values()) + 1
        self.never = self.penalty(rules.suppress_tokens)
        self.not_first = self.penalty(rules.begin_suppress_tokens)

    def penalty(self, tokens: list[int]) -> Tensor:
        scores = torch.zeros(self.model.config.vocab_size)
        scores[tokens] = -torch.inf
        return nn.Buffer(scores)

    def attend(
        self, layer: Any, rows: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        queries = self.split_heads(layer.q_proj(rows))
        mixed = scaled_dot_product_attention(queries, keys, values, mask)
        return layer.out_proj(mixed.transpose(1, 2).flatten(2))

    def forward(self, tokens: Tensor, start: Tensor) -> dict[str, Tensor]:
        decoder = self.model.get_decoder()
        positions = torch.arange(tokens.shape[0]) + start
        visible = torch.arange(self.slots) <= positions[:, None]
        x = (decoder.embed_tokens(tokens) + decoder.embed_positions.weight[positions])[None]
        for index, (layer, cache) in enumerate(zip(decoder.layers, self.caches, strict=True)):
            rows = layer.self_attn_layer_norm(x)
            keys, values = layer.self_attn.k_proj(rows), layer.self_attn.v_proj(rows)
            keys, values = cache(positions, self.split_heads(keys), self.split_heads(values))
            x = x + self.attend(layer.self_attn, rows, keys, values, visible)
            rows = layer.encoder_attn_layer_norm(x)
            keys, values = self.heard_keys[index], self.heard_values[index]
            x = x + self.attend(layer.encoder_attn, rows, keys, values)
            x = x + layer.fc2(gelu(layer.fc1(layer.final_layer_norm(x))))
        scores = self.model.proj_out(decoder.layer_norm(x[:, -1]))[0]
        is_first = positions[-1] == PROMPT_TOKENS - 1
        first, end = self.languages
        return {
            "token": (scores + self.never + torch.where(is_first, self.not_first, 0)).argmax(),
            "language": scores[first:end].argmax() + first,
        }


@torch.no_grad()
def export_model(archive: Path) -> None:
    model = WhisperForConditionalGeneration.from_pretrained(MODEL).eval()
    count = torch.export.Dim("count", min=1, max=PROMPT_TOKENS)
    programs = {
        "listen": torch.export.export(Listen(model), (torch.zeros(WINDOW_SAMPLES),)),
        "decode": torch.export.export(
            Decode(model), (torch.arange(3), torch.tensor(0)), dynamic_shapes=({0: count}, None)
        ),
    }
    package_pt2(archive, exported_programs=programs)


def write_vocabulary(path: Path) -> None:
    """Each token is its length, a space, its bytes (any at all) and a newline."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    pieces = [bytes(byte_of[letter] for letter in token) for token in tokens]
    path.write_bytes(b"".join(b"%d %s\n" % (len(piece), piece) for piece in pieces))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    export_model(folder / "whisper.pt2")
    write_vocabulary(folder / "vocabulary.txt")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
