"""Downloads SmolLM2-135M-Instruct and writes hub/model.pt2 and vocabulary.gguf.

Usage: python export.py FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path

import gguf
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE_SLOTS = 4096


def export_model(folder: Path, slots: int = CACHE_SLOTS) -> None:
    options = "--max-length", str(slots), "--overwrite", "-o", folder
    subprocess.check_call([sys.executable, "-m", "ingot.hub", MODEL, *options])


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
    export_model(folder / "hub")
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    add_vocabulary(writer)
    save(writer)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
