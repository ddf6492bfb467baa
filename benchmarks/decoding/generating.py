"""Speed and perplexity of SmolLM2, in Ingot and in llama.cpp."""

import contextlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import llama_cpp
import numpy
import torch
from torch import Tensor

from ..contenders import Contender
from ..driving import Build, Driver, build
from ..measuring import TOLERANCE, Result, measure
from ..models import Model
from ..precision import cosine_distance
from ..report import ratio_text, rows_text
from ..timing import median_us
from . import smollm2

RIVALS = {"int8": "Q8_0", "int4": "Q4_0"}
PREFILL_TOKENS, DECODE_POSITION = 512, 128
CACHE_POSITION = 3584
SCORED_PASSAGES = 8
# Of the cosine to eager's scores. At 4 bits this small model is that far off in both runtimes.
QUANTIZED_TOLERANCE = 0.2


class Step(Model):
    """Appends `count` tokens of a passage to a cache that holds the `start` before them."""

    def __init__(self, start: int, count: int) -> None:
        self.start, self.tokens = start, smollm2.passages().flatten()[: start + count]
        super().__init__("smollm2", (smollm2.eager(), (self.tokens[None],)))
        self.expected = [self.module(*self.inputs)[-1]]


def _centred_distance(got: list[Tensor], want: list[Tensor]) -> float:
    return cosine_distance([x - x.mean() for x in got], [x - x.mean() for x in want])


def _ingot(built: Build, step: Step, threads: int) -> Contender:
    calls = torch.arange(len(step.tokens)).tensor_split(
        [*range(0, step.start, PREFILL_TOKENS), step.start]
    )
    inputs = [x for where in calls if len(where) for x in (step.tokens[None, where], where)]
    driver = Driver(built, tuple(inputs), threads)
    return Contender(driver.start, driver.median_us, driver.close)


def _load_llama(file_type: str, threads: int, **options: bool) -> llama_cpp.Llama:
    path = str(smollm2.gguf_file(file_type))
    counts = dict(n_threads=threads, n_threads_batch=threads)
    return llama_cpp.Llama(path, n_ctx=4096, verbose=False, **counts, **options)


def _llama(file_type: str, fuses_attention: bool, step: Step, threads: int) -> Contender:
    llama = _load_llama(file_type, threads, flash_attn=fuses_attention)
    llama.eval(step.tokens[: step.start].tolist())
    memory, new = llama_cpp.llama_get_memory(llama.ctx), step.tokens[step.start :].tolist()
    tokens = (llama_cpp.llama_token * len(new))(*new)
    batch = llama_cpp.llama_batch_get_one(tokens, len(tokens))

    def call() -> None:
        llama_cpp.llama_memory_seq_rm(memory, 0, step.start, -1)
        if llama_cpp.llama_decode(llama.ctx, batch) != 0:
            raise RuntimeError(f"llama.cpp cannot decode {len(tokens)} tokens")

    def outputs() -> list[Tensor]:
        call()
        scores = llama_cpp.llama_get_logits_ith(llama.ctx, -1)
        return [torch.tensor(numpy.ctypeslib.as_array(scores, (llama.n_vocab(),)))]

    return Contender(outputs, partial(median_us, call), llama.close)


def _measure(
    step: Step,
    threads: int,
    entrants: dict[str, Callable[[Step, int], Contender]],
    tolerance: float,
) -> list[Result]:
    results = measure(step, threads, entrants, 5, 0.25, tolerance, _centred_distance)
    if failed := [f"{each.contender}: {each.failure}" for each in results if each.failure]:
        raise RuntimeError("; ".join(failed))
    return results


def _times(
    step: Step,
    threads: int,
    entrants: dict[str, Callable[[Step, int], Contender]],
    tolerance: float = QUANTIZED_TOLERANCE,
) -> list[float]:
    return [result.median_us or math.nan for result in _measure(step, threads, entrants, tolerance)]


def _build(archive: Path, precision: str) -> Build:
    return build(archive, "--precision", precision)


def speeds() -> str:
    steps = {"Prefill": Step(0, PREFILL_TOKENS), "Decode": Step(DECODE_POSITION, 1)}
    rows = []
    for precision, file_type in RIVALS.items():
        entrants: dict[str, Callable[[Step, int], Contender]] = {
            "ingot": partial(_ingot, _build(smollm2.decoding_archive(), precision)),
            "llama.cpp": partial(_llama, file_type, False),
            "llama.cpp with flash attention": partial(_llama, file_type, True),
        }
        for phase, step in steps.items():
            for threads in 1, 2:
                count = len(step.tokens) - step.start
                ours, *theirs = (count * 1e6 / time for time in _times(step, threads, entrants))
                figures = f"{ours:,.0f}", f"{max(theirs):,.0f}", ratio_text(ours / max(theirs))
                rows.append([f"{precision} and {file_type}", phase, str(threads), *figures])
    titles = ["Weights", "Phase", "Threads", "Ingot", "llama.cpp", "Ingot over llama.cpp"]
    return "\n".join(["Tokens per second:", "", *rows_text(titles, rows)])


def cache_cost() -> str:
    rows = []
    for precision, tolerance in ("fp32", TOLERANCE), ("int8", QUANTIZED_TOLERANCE):
        entrants: dict[str, Callable[[Step, int], Contender]] = {
            f"ingot_{slots}": partial(_ingot, _build(smollm2.decoding_archive(slots), precision))
            for slots in (128, 4096)
        }
        small, large = _times(Step(32, 1), 1, entrants, tolerance)
        rows.append([precision, f"{small:,.0f}", f"{large:,.0f}", f"{large / small - 1:+.1%}"])
    titles = ["Weights", "128 slots", "4,096 slots", "Difference"]
    heading = "Microseconds for a step at position 32, 1 thread:"
    return "\n".join([heading, "", *rows_text(titles, rows)])


def narrow_caches() -> str:
    step = Step(CACHE_POSITION, 1)
    precisions = "archive", "fp16", "bf16", "int8"
    archive = smollm2.decoding_archive()
    entrants: dict[str, Callable[[Step, int], Contender]] = {
        f"ingot_{each}": partial(
            _ingot, build(archive, "--precision", "int8", "--cache-precision", each)
        )
        for each in precisions
    }
    rows = [
        [each, f"{result.median_us or math.nan:,.0f}", f"{1 - (result.error or 0):.5f}"]
        for each, result in zip(
            precisions, _measure(step, 1, entrants, QUANTIZED_TOLERANCE), strict=True
        )
    ]
    heading = f"A step at position {CACHE_POSITION:,}, with int8 weights and 1 thread:"
    return "\n".join(
        [heading, "", *rows_text(["`--cache-precision`", "Microseconds", "Cosine"], rows)]
    )


def _perplexity(scores_of: Callable[[Tensor], Tensor]) -> float:
    losses = [
        torch.nn.functional.cross_entropy(scores_of(passage)[:-1], passage[1:])
        for passage in smollm2.passages()[:SCORED_PASSAGES]
    ]
    return math.exp(torch.stack(losses).mean())


def _ingot_scores(built: Build, passage: Tensor) -> Tensor:
    with contextlib.closing(Driver(built, (passage[None],), 0)) as driver:
        return driver.start()[0]


def _llama_scores(llama: llama_cpp.Llama, passage: Tensor) -> Tensor:
    llama.reset()
    llama.eval(passage.tolist())
    return torch.tensor(llama.scores[: len(passage)])


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.0f}"


def perplexities() -> str:
    exact = _perplexity(lambda passage: smollm2.eager()(passage[None]))

    def cells(perplexity: float) -> Sequence[str]:
        return f"{perplexity:.3f}", f"{perplexity / exact - 1:+.2%}"

    rows = [["Eager, float32", *cells(exact), ""]]
    for precision, file_type in RIVALS.items():
        built = _build(smollm2.scoring_archive(), precision)
        ours = _perplexity(partial(_ingot_scores, built))
        rows.append([f"Ingot, {precision}", *cells(ours), _megabytes(built.weights)])
        if precision == "int4":
            calibration = "--calibrate", *smollm2.calibration_files()
            built = build(smollm2.scoring_archive(), "--precision", precision, *calibration)
            ours = _perplexity(partial(_ingot_scores, built))
            rows.append(["Ingot, calibrated int4", *cells(ours), _megabytes(built.weights)])
        llama = _load_llama(file_type, torch.get_num_threads(), logits_all=True)
        theirs = _perplexity(partial(_llama_scores, llama))
        size = _megabytes(smollm2.gguf_file(file_type))
        rows.append([f"llama.cpp, {file_type}", *cells(theirs), size])
    return "\n".join(rows_text(["Contender", "Perplexity", "Over float32", "File, MB"], rows))
