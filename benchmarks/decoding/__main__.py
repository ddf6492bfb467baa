"""Times text generation beside llama.cpp, and translation and transcription beside PyTorch."""

import argparse
import logging
import warnings
from collections.abc import Callable

import torch

from .. import page
from . import generating, transcribing, translating

PARTS: dict[str, Callable[[], str]] = {
    "generation": generating.speeds,
    "perplexity": generating.perplexities,
    "cache": generating.cache_cost,
    "narrow_caches": generating.narrow_caches,
    "translation": translating.speeds,
    "transcription": transcribing.speeds,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev decoding", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--publish", action="store_true", help="also put the tables in the manual")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in args.parts:
        with torch.no_grad():
            table = PARTS[name]()
        print(f"## {name}\n\n{table}\n", flush=True)
        if args.publish:
            page.PAGE.write_text(page.replace_part(page.PAGE.read_text(), name, table))


if __name__ == "__main__":
    main()
