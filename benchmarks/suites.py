"""The suites. Each gives rows that JSON can hold, and report.py prints."""

import math
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from . import contenders, costs, precision, torchao_layers, webassembly
from .artifacts import NotRun
from .contenders import PEERS, Contender, SetUp
from .driving import Driver, build
from .everyday import EVERYDAY, Net
from .further import FURTHER
from .measuring import FLOAT64_TOLERANCE, TOLERANCE, AnyModel, describe, measure
from .models import Model
from .pretrained import CHECKPOINTS
from .unseen import UNSEEN
from .workloads import LARGE, SMALL

Row = dict[str, Any]

TWELVE = (*SMALL, *LARGE)
POTENTIAL = Path(__file__).parents[1] / "samples" / "molecular_dynamics" / "export.py"
# Each library reads its variable once, when it is loaded.
AVX2_CAPS = {
    "INGOT_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # OpenVINO's too.
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
PLAIN_AVX2 = {"INGOT_ISA": "avx2", "INGOT_DOT_PRODUCTS": "0"}


@dataclass
class Settings:
    """What the command line chose. None leaves the choice to the suite."""

    threads: Sequence[int] | None = None
    peers: Sequence[str] | None = None
    rounds: int | None = None
    seconds: float = 0.1
    may_compile: bool = True  # Whether AOTInductor may make a package that is not cached.


def _left_out(reason: str) -> SetUp:
    def refuse(model: Model, threads: int) -> Contender:
        raise NotRun(reason)

    return refuse


def _peers(settings: Settings) -> dict[str, SetUp]:
    compiling = partial(contenders.aotinductor, may_compile=settings.may_compile)
    peers = PEERS | {"aotinductor": compiling}
    return peers if settings.peers is None else {name: peers[name] for name in settings.peers}


def _peers_at_other_sizes(model: Model, settings: Settings) -> dict[str, SetUp]:
    peers = _peers(settings)
    if settings.peers is None and model.name in LARGE:
        reason = "it takes long on large models, so it runs on them only if `--peers` names it"
        peers |= dict.fromkeys(("eager", "torchscript", "nativert"), _left_out(reason))
    return peers


def _race(
    model: AnyModel,
    entrants: Mapping[str, Callable[[AnyModel, int], Contender]],
    settings: Settings,
    threads: Sequence[int] = (1,),
    rounds: int = 5,
    **check: Any,
) -> Iterator[Row]:
    rounds = rounds if settings.rounds is None else settings.rounds
    for count in dict.fromkeys(settings.threads or threads):
        yield from map(asdict, measure(model, count, entrants, rounds, settings.seconds, **check))


def standard(model: Model, settings: Settings) -> Iterator[Row]:
    return _race(model, {"ingot": contenders.ingot} | _peers(settings), settings, (1, 2), rounds=9)


def unseen(model: Model, settings: Settings) -> Iterator[Row]:
    return _race(model, {"ingot": contenders.ingot} | _peers(settings), settings, rounds=9)


def everyday(model: Model, settings: Settings) -> Iterator[Row]:
    tolerance = FLOAT64_TOLERANCE if model.expected[0].dtype == torch.float64 else TOLERANCE
    entrants = {"ingot": contenders.ingot} | _peers(settings)
    return _race(model, entrants, settings, (1, 2), tolerance=tolerance)


def at_batch(model: Model, settings: Settings, batch: int) -> Iterator[Row]:
    entrants = {"ingot": contenders.ingot} | _peers_at_other_sizes(model, settings)
    return _race(model.at_batch(batch), entrants, settings, rounds=3)


def batch8(model: Model, settings: Settings) -> Iterator[Row]:
    return at_batch(model, settings, 8)


def batch32(model: Model, settings: Settings) -> Iterator[Row]:
    return at_batch(model, settings, 32)


def padding(model: Model, settings: Settings) -> Iterator[Row]:
    """The padded batch beside its sentences, each compiled for its own length."""
    lengths = model.inputs[1].sum(1).tolist()

    def run(m: Any, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return torch.cat(
            [m.model(ids[i, None, :n], mask[i, None, :n]) for i, n in enumerate(lengths)]
        )

    apart = Model(f"{model.name}.apart", (Net(run, model=model.module), model.inputs))
    apart.variant = (*model.variant, lengths)
    entrants: dict[str, SetUp] = {
        "ingot": contenders.ingot,
        "ingot_apart": lambda _, threads: contenders.ingot(apart, threads),
    }
    return _race(model, entrants, settings, (1, 2), rounds=9)


def dynamic(model: Model, settings: Settings) -> Iterator[Row]:
    ours: dict[str, SetUp] = {
        "ingot": contenders.ingot,
        "ingot_static": lambda _, threads: contenders.ingot(model, threads),
    }
    return _race(model.dynamic(), ours | _peers_at_other_sizes(model, settings), settings)


def avx2(model: Model, settings: Settings) -> Iterator[Row]:
    if (capability := torch.backends.cpu.get_cpu_capability()) != "AVX2":
        raise RuntimeError(f"PyTorch uses {capability}, not AVX2")
    peers = _peers(settings)
    reasons = {
        "aotinductor": "its packages are compiled for all that this CPU has",
        "onnxruntime": "it has no setting that holds it to AVX2",
        "ncnn": "it has no setting that holds it to AVX2",
    }
    peers |= {name: _left_out(reason) for name, reason in reasons.items() if name in peers}
    return _race(model, {"ingot": contenders.ingot} | peers, settings)


def binding(model: Model, settings: Settings) -> Iterator[Row]:
    yield from _race(model, {"ingot": contenders.ingot} | _peers(settings), settings, rounds=3)
    yield from _race(model.trivial(), _peers(settings), settings, rounds=3)


def reduced_precision(names: Sequence[str], settings: Settings) -> Iterator[Row]:
    for name in names:
        print(f"precision: {name}", file=sys.stderr, flush=True)
        model, entrants = precision.entry(name)
        if PLAIN_AVX2.items() <= os.environ.items():  # No peer can be held to that.
            entrants = {key: each for key, each in entrants.items() if key.startswith("ingot")}
        tolerance, error = precision.TOLERANCE, precision.cosine_distance
        yield from _race(model, entrants, settings, (1, 2), tolerance=tolerance, error=error)


def _ingot_at(precision: str, model: Model) -> SetUp:
    def set_up(_: Model, threads: int) -> Contender:
        driver = Driver(build(model.archive(), "--precision", precision), model.inputs, threads)
        return Contender(driver.start, driver.median_us, driver.close)

    return set_up


def narrow(model: Model, settings: Settings) -> Iterator[Row]:
    """Only times count here: random weights say nothing of accuracy."""
    wide = build(model.archive())
    builds = {
        each: build(model.archive(), "--precision", each)
        for each in ("fp16", "bf16", "int8", "int4")
    }
    entrants: dict[str, SetUp] = {"ingot": contenders.ingot}
    for each, built in builds.items():
        is_same = built.code() == wide.code()
        entrants[f"ingot_{each}"] = _left_out("same code") if is_same else _ingot_at(each, model)
    return _race(model, entrants, settings, rounds=7, tolerance=math.inf)


def wasm(model: Model, settings: Settings) -> Iterator[Row]:
    entrants: dict[str, SetUp] = {
        "ingot": contenders.ingot,
        "ingot_wasm": webassembly.in_node,
        "ingot_relaxed": partial(webassembly.in_node, flags="-mrelaxed-simd"),
    }
    return _race(model, entrants, settings, rounds=9)


def torchao(names: Sequence[str], settings: Settings) -> Iterator[Row]:
    for name in names:
        print(f"torchao: {name}", file=sys.stderr, flush=True)
        quantized, wide = torchao_layers.models(name)
        width = torchao_layers.SCHEMES[name.split(".")[0]]
        entrants: dict[str, SetUp] = {
            "ingot": contenders.ingot,
            "ingot_narrow": _ingot_at(width, wide),
            "ingot_fp32": _ingot_at("fp32", wide),
            "eager": contenders.eager,
        }
        yield from _race(quantized, entrants, settings, tolerance=0.5)


def forces(names: Sequence[str], settings: Settings) -> Iterator[Row]:
    """Eager runs autograd, and Ingot the one archive that takes any number of atoms."""
    sample = runpy.run_path(str(POTENTIAL))
    potential = sample["make_potential"]()
    entrants: dict[str, SetUp] = {"ingot": contenders.ingot, "eager": contenders.eager}
    for name in names:
        count = int(name.removesuffix("_edges"))
        positions = torch.rand(max(count // 20, 8), 3, dtype=torch.float64)
        nearest = torch.cdist(positions, positions).fill_diagonal_(torch.inf).flatten().argsort()
        edges = torch.stack(
            torch.unravel_index(nearest[:count].sort().values, [len(positions)] * 2), 1
        )
        model = Model(name, (potential, (positions * len(positions) ** (1 / 3), edges)))
        model.program, model.variant = sample["export"](potential), (POTENTIAL.read_text(),)
        yield from _race(model, entrants, settings, (1, 2), rounds=9, tolerance=FLOAT64_TOLERANCE)


def _figures(name: str, take: Callable[[], costs.Figures]) -> Row:
    try:
        return {"model": name, **take()}
    except Exception as error:
        return {"model": name, "failure": describe(error)}


def ceilings(model: Model, settings: Settings) -> Iterator[Row]:
    yield _figures(model.name, partial(costs.ceilings, model, settings.seconds))


def memory(model: Model, settings: Settings) -> Iterator[Row]:
    yield _figures(model.name, partial(costs.memory, model))


def build_time(names: Sequence[str], settings: Settings) -> Iterator[Row]:
    """Counts CPU time, so several builds may run at once."""
    models = [Model(name) for name in names]
    theirs = [costs.aotinductor_seconds(model, settings.may_compile) for model in models]
    builds = [partial(costs.ingot_build_seconds, model.archive()) for model in models]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for row, seconds in zip(pool.map(_figures, names, builds), theirs, strict=True):
            yield row | {"aotinductor_seconds": seconds}


Run = Callable[[Sequence[str], Settings], Iterator[Row]]


def _in_turn(run_one: Callable[[Model, Settings], Iterator[Row]]) -> Run:
    def run(names: Sequence[str], settings: Settings) -> Iterator[Row]:
        for name in names:
            print(f"{run_one.__name__}: {name}", file=sys.stderr, flush=True)
            yield from run_one(Model(name), settings)

    return run


@dataclass
class Suite:
    run: Run
    models: Sequence[str] = TWELVE
    variables: Mapping[str, str] = field(default_factory=dict)  # That its process must start with.


SUITES = {
    "standard": Suite(_in_turn(standard)),
    "unseen": Suite(_in_turn(unseen), tuple(UNSEEN)),
    "everyday": Suite(_in_turn(everyday), tuple(EVERYDAY)),
    "further": Suite(_in_turn(everyday), tuple(FURTHER)),
    "padding": Suite(_in_turn(padding), ("padded_sentences",)),
    "forces": Suite(forces, ("50_edges", "40000_edges")),
    "precision": Suite(reduced_precision, tuple(CHECKPOINTS)),
    "precision_avx2": Suite(reduced_precision, tuple(CHECKPOINTS), PLAIN_AVX2),
    "narrow": Suite(_in_turn(narrow), (*TWELVE, *EVERYDAY)),
    "narrow_avx2": Suite(_in_turn(narrow), (*TWELVE, *EVERYDAY), PLAIN_AVX2),
    "torchao": Suite(torchao, torchao_layers.NAMES),
    "wasm": Suite(_in_turn(wasm), ("minilm", "mobilenet_v3", "resnet18"), PLAIN_AVX2),
    "dynamic": Suite(_in_turn(dynamic)),
    "avx2": Suite(_in_turn(avx2), variables=AVX2_CAPS),
    "binding": Suite(_in_turn(binding), tuple(SMALL)),
    "memory": Suite(_in_turn(memory)),
    "batch8": Suite(_in_turn(batch8)),
    "batch32": Suite(_in_turn(batch32)),
    "ceilings": Suite(_in_turn(ceilings)),
    "build": Suite(build_time, (*TWELVE, *UNSEEN)),
}
