"""T5-small, as `python -m ingot.hub` exports it, beside Transformers' `generate`."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import ingot

from ..artifacts import cached
from ..report import rows_text
from .smollm2 import corpus
from .turns import compare

MODEL = "google-t5/t5-small"
TASKS = {20: "translate English to German: ", 400: "summarize: "}  # By the tokens of input.
MOST_TOKENS, ROUNDS = 64, 5


def _export(archive: Path) -> None:
    subprocess.check_output([sys.executable, "-m", "ingot.hub", MODEL, "-o", archive.parent])


def _source(count: int) -> Tensor:
    tokenizer, text = AutoTokenizer.from_pretrained(MODEL), TASKS[count] + corpus()
    return tokenizer(text, truncation=True, max_length=count, return_tensors="pt").input_ids


def _generate(compiled: Any, rules: Any, source: Tensor) -> list[int]:
    compiled.encode(source)
    tokens = [rules.decoder_start_token_id]
    while len(tokens) <= MOST_TOKENS and tokens[-1] != rules.eos_token_id:
        scores = compiled.decode(torch.tensor([tokens[-1:]]), torch.tensor([len(tokens) - 1]))
        tokens.append(int(scores.argmax()))
    return tokens


def _original(model: Any, source: Tensor) -> list[int]:
    return model.generate(source, do_sample=False, max_new_tokens=MOST_TOKENS)[0].tolist()


def speeds() -> str:
    model, rows = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval(), []
    for threads in 1, 2:
        torch.set_num_threads(threads)
        compiled = ingot.compile(cached("model.pt2", _export, MODEL), threads=threads)
        for count in TASKS:
            source = _source(count)
            expected = _original(model, source)
            contenders = (
                partial(_generate, compiled, model.generation_config, source),
                partial(_original, model, source),
            )
            counts = map(str, (count, len(expected) - 1, threads))
            rows.append([*counts, *compare(contenders, expected, ROUNDS)])
    titles = ["Tokens in", "Tokens out", "Threads", "Ingot", "`generate`", "Speed over `generate`"]
    return "\n".join(["Milliseconds for a text:", "", *rows_text(titles, rows)])
