"""Runs programs through Ingot, finds those that fail and shrinks them."""

import collections
import contextlib
import copy
import enum
import io
import logging
import os
import re
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch

from conformance import check
from conformance.targets import CPU

from . import failing
from .program import Kind, Program, as_case

# Programs in one build. Those with a dynamic size fail to export more often, which costs a search.
FIXED_GROUP, DYNAMIC_GROUP = 30, 5
# Export takes every dynamic size to be at least 2, and so records that `x[:2]` has two rows.
REFUSALS_OF_ONE = r"gives a view where export recorded a copy|as they did at export .* is 1\n"


class Outcome(enum.Enum):
    MATCHED = "match eager, standalone"
    NOT_EXPORTED = "do not export for all their sizes"
    REFUSED = "need libtorch"
    DOUBTFUL = "refuse a size of 1, at which a recorded copy or shape does not hold"
    FAILED = "fail"


@dataclass
class Verdict:
    program: Program
    outcome: Outcome
    message: str = ""


def silence_pytorch():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    # Eager's gelu(inf) is inf in its own kernels, but NaN where it happens to call oneDNN.
    torch.backends.mkldnn.enabled = False


def groups_of(programs):
    by_build = collections.defaultdict(list)
    for program in programs:
        kind = Kind.PLAIN if program.kind == Kind.NON_FINITE else program.kind
        by_build[kind, program.is_dynamic].append(program)
    for (_, is_dynamic), chosen in by_build.items():
        size = DYNAMIC_GROUP if is_dynamic else FIXED_GROUP
        for start in range(0, len(chosen), size):
            yield chosen[start : start + size]


def check_quietly(case, folder, target=CPU):
    """A failed export prints all that it had traced."""
    with contextlib.redirect_stderr(io.StringIO()):
        check(case, folder, target=target)


def _holds_at_all_sizes(case, archive):
    """Export may assume more about a size than the program needs, and Ingot checks all of it."""
    module = torch.export.load(archive).module()
    try:
        for call in case.calls:
            module(*copy.deepcopy(call))
    except (AssertionError, RuntimeError):
        return False
    return True


def _attempt_stateful(programs, target):
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            exported = failing.export(programs)
    except Exception as error:
        return Outcome.NOT_EXPORTED, str(error)
    # A sanitizer's library cannot be loaded into a process that is already running.
    variables = {} if "LD_PRELOAD" in target.variables else target.variables
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, variables, INGOT_CACHE=name),
    ):
        try:
            failing.check_failing_calls(programs, exported, target.options)
        except Exception as error:
            return Outcome.REFUSED if "without libtorch" in str(error) else Outcome.FAILED, str(
                error
            )
    return Outcome.MATCHED, ""


def attempt(programs, target=CPU):
    """One outcome for them all, and its message."""
    if programs[0].kind == Kind.STATEFUL:
        return _attempt_stateful(programs, target)
    case = as_case(programs)
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, INGOT_CACHE=name):
        archive = Path(name, "model.pt2")
        try:
            check_quietly(case, Path(name), target)
        except Exception as error:
            message = str(error)
            if not Path(name, "call0.in.safetensors").exists():
                return Outcome.NOT_EXPORTED, message
            if "without libtorch" in message:
                return Outcome.REFUSED, message
            if re.search(REFUSALS_OF_ONE, message):
                return Outcome.DOUBTFUL, message
            if len(programs) == 1 and not _holds_at_all_sizes(case, archive):
                return Outcome.NOT_EXPORTED, message
            return Outcome.FAILED, message
        finally:
            torch._dynamo.reset()
    return Outcome.MATCHED, ""


def judge(programs, target=CPU):
    """A verdict for each. A group that does not match is halved."""
    outcome, message = attempt(programs, target)
    if outcome == Outcome.MATCHED or len(programs) == 1:
        return [Verdict(program, outcome, message) for program in programs]
    half = len(programs) // 2
    verdicts = judge(programs[:half], target) + judge(programs[half:], target)
    if outcome == Outcome.FAILED and all(v.outcome == Outcome.MATCHED for v in verdicts):
        seeds = [program.seed for program in programs]
        verdicts[0] = Verdict(programs[0], outcome, f"only with all of {seeds}: {message}")
    return verdicts


def shrink(program, fails):
    """A program that still fails, and from which no one thing can be taken."""
    for smaller in program.smaller():
        if smaller.runs_in_eager() and fails(smaller):
            return shrink(smaller, fails)
    return program
