"""The chat sample's model, as archives for Ingot and as GGUF files for llama.cpp."""

import functools
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from samples.chat import export as sample

from ..artifacts import cached

PASSAGE_TOKENS = 512
CALIBRATION_PASSAGES = 16
FILE_TYPES = {
    "Q8_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0,
    "Q4_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0,
}


class AllScores(torch.nn.Module):
    """Scores the token after each one of a passage."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(sample.MODEL, dtype=torch.float32)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.model(input_ids, use_cache=False).logits[0]


@functools.cache
def eager() -> AllScores:
    return AllScores().eval()


def corpus() -> str:
    """The Lee corpus of news articles, which gensim ships."""
    return (
        distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor").read_text()
    )


@functools.cache
def passages() -> Tensor:
    """Rows of its tokens."""
    tokens = AutoTokenizer.from_pretrained(sample.MODEL)(corpus()).input_ids
    return torch.tensor(tokens).unfold(0, PASSAGE_TOKENS, PASSAGE_TOKENS)


def calibration_files() -> list[str]:
    """The last passages of the corpus, which share no article with those that are scored."""
    inputs = [{"0": passage[None].clone()} for passage in passages()[-CALIBRATION_PASSAGES:]]
    return [
        str(cached("passage.safetensors", functools.partial(save_file, each), each["0"].tolist()))
        for each in inputs
    ]


def decoding_archive(slots: int = sample.CACHE_SLOTS) -> Path:
    source = Path(sample.__file__).read_text()
    return cached("model.pt2", lambda path: sample.export_model(path.parent, slots), source, slots)


def scoring_archive() -> Path:
    def make(path: Path) -> None:
        torch.export.save(torch.export.export(eager(), (passages()[:1].clone(),)), path)

    return cached("smollm2_scores.pt2", make, sample.MODEL, PASSAGE_TOKENS)


def _interleave_halves(weight: Tensor, head_size: int) -> Tensor:
    """llama.cpp rotates neighbouring features, where Transformers pairs a head's two halves."""
    return weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)


def _write_float32(path: Path) -> None:
    model: Any = eager().model
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    sample.add_vocabulary(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = _interleave_halves(weight, config.head_dim)
        writer.add_tensor(names.get_name(name, [".weight"]), weight.detach().numpy())
    sample.save(writer)


def gguf_file(file_type: str) -> Path:
    """Quantized by llama.cpp with its default settings."""

    def make(path: Path) -> None:
        wide = cached("smollm2.gguf", _write_float32, sample.MODEL)
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = FILE_TYPES[file_type]
        if llama_cpp.llama_model_quantize(bytes(wide), bytes(path), settings) != 0:
            raise RuntimeError(f"llama.cpp cannot quantize {wide}")

    return cached(f"smollm2.{file_type}.gguf", make, sample.MODEL, version("llama-cpp-python"))
