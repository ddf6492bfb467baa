"""Downloads all-MiniLM-L6-v2 and writes minilm.pt2 and vocab.txt.

Usage: python export.py FOLDER
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(nn.Module):
    """From a padded batch of tokens to a vector of length 1 for each sentence."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(MODEL)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.encoder(input_ids, attention_mask).last_hidden_state
        # The mean of the real tokens has the direction of their sum.
        return nn.functional.normalize((tokens * attention_mask[..., None]).sum(1))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    batch = tokenizer(["One sentence.", "And a longer one."], padding=True, return_tensors="pt")
    sizes = torch.export.Dim("batch", min=1, max=32), torch.export.Dim("length", min=2, max=256)
    program = torch.export.export(
        Embedder().eval(), (batch.input_ids, batch.attention_mask), dynamic_shapes=(sizes, sizes)
    )
    torch.export.save(program, folder / "minilm.pt2")
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
