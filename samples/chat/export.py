"""Downloads SmolLM2-135M-Instruct and writes smollm2.pt2 and vocabulary.gguf.

Usage: python export.py FOLDER
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE_SLOTS = 4096
LONGEST_CALL = 512


class NextToken(nn.Module):
    """Appends tokens to the cache at `cache_position[0]`, and scores the token after them."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        model.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
        self.decoder = TorchExportableModuleWithStaticCache(model, 1, max_cache_len=slots)

    def forward(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        return self.decoder(input_ids=input_ids, cache_position=cache_position)[0, -1]


@torch.no_grad()
def export_model(archive: Path, slots: int = CACHE_SLOTS) -> None:
    count = torch.export.Dim("count", min=1, max=min(slots, LONGEST_CALL))
    program = torch.export.export(
        NextToken(slots).eval(),
        (torch.tensor([[1, 2, 3]]), torch.arange(3)),
        dynamic_shapes=({1: count}, {0: count}),
    )
    torch.export.save(program, archive)


def add_vocabulary(writer: gguf.GGUFWriter) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    ids = list(range(len(tokenizer)))
    control = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(ids))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in ids]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def save(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    export_model(folder / "smollm2.pt2")
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    add_vocabulary(writer)
    save(writer)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
