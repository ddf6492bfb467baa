"""Downloads all-MiniLM-L6-v2 and writes hub/model.pt2 and vocab.txt.

Usage: python export.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

from transformers import AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main(folder: Path) -> None:
    options = "--max-length", "256", "--overwrite", "-o", folder / "hub"
    subprocess.check_call([sys.executable, "-m", "ingot.hub", MODEL, *options])
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
