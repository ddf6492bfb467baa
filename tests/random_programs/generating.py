"""Grows a program a line at a time, keeping those that eager runs exactly at every size."""

import contextlib
import random
from dataclasses import dataclass

import torch

from . import statements
from .program import NAME, SIZES, Program, namespace

MOST_ELEMENTS = 20_000
# A value beyond this is clamped, so that every sum of products stays exact.
LARGEST = 64
REFUSALS = ArithmeticError, AssertionError, IndexError, RuntimeError, TypeError, ValueError


@dataclass
class Value:
    name: str
    shape: list[int | None]  # None where it is dynamic.

    @property
    def rank(self):
        return len(self.shape)

    def __str__(self):
        return self.name


class Draft:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.inputs, self.lines, self.values = {}, [], []
        self._draw_inputs(seed)

    def _draw_inputs(self, seed):
        rank = self.rng.choice([2, 3, 3, 4, 4])
        shape = [self.rng.choice([1, 2, 3, 4, 5, 8]) for _ in range(rank - 1)]
        shape.append(self.rng.choice([1, 3, 7, 16, 17, 33]))
        if seed % 4 == 3:
            shape[self.rng.randrange(rank)] = "n"
        for number in range(self.rng.randint(1, 3)):
            sizes = shape if number == 0 else [self.rng.choice([1, size, size]) for size in shape]
            dtype = self.rng.choice(["", "", "", ", dtype=torch.int64", ", dtype=torch.float64"])
            self.inputs[f"v{number}"] = f"values({number}, {', '.join(map(str, sizes))}{dtype})"
        self._replay()
        self.values = [self._describe(name) for name in self.inputs]

    def _replay(self):
        self.scopes = [namespace(n) for n in SIZES]
        for line in [f"{name} = {text}" for name, text in self.inputs.items()] + self.lines:
            self._execute(line)

    def _execute(self, line):
        code = compile(line, "<line>", "exec")
        for scope in self.scopes:
            exec(code, scope)

    def _describe(self, name):
        shapes = zip(*(scope[name].shape for scope in self.scopes), strict=True)
        return Value(name, [sizes[0] if len(set(sizes)) == 1 else None for sizes in shapes])

    def _shapes(self, value):
        return [scope[value.name].shape for scope in self.scopes]

    def _largest(self, name):
        tensors = [scope[name] for scope in self.scopes if scope[name].numel()]
        return max((float(x.double().abs().max()) for x in tensors), default=0)

    def evaluate(self, expression):
        return eval(expression, self.scopes[0])

    def alike(self, x):
        return self.rng.choice([y for y in self.values if self._shapes(y) == self._shapes(x)])

    def broadcastable(self, x):
        def fits(y):
            pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs)

        return self.rng.choice([y for y in self.values if fits(y)])

    @staticmethod
    def overlaps_itself(tensor):
        places = torch.arange(tensor.untyped_storage().nbytes())
        return places.as_strided(tensor.shape, tensor.stride()).unique().numel() < tensor.numel()

    def _operand(self):
        return self.rng.choice(self.values[-3:] if self.rng.random() < 0.8 else self.values)

    def add_value(self, kind):
        name, expression = f"v{len(self.values)}", kind(self, self._operand())
        self._execute(f"{name} = {expression}")
        results = [scope[name] for scope in self.scopes]
        if results[0].dim() > 5 or max(x.numel() for x in results) > MOST_ELEMENTS:
            raise ValueError("it is too large")
        if not self._largest(name) <= 2048:
            raise ValueError("float16 would round it")
        if self._largest(name) > LARGEST:
            expression = f"({expression}).clamp(0, 9)"
            self._execute(f"{name} = {expression}")
        self.values.append(self._describe(name))
        self.lines.append(f"{name} = {expression}")

    def add_write(self, target=None):
        line = statements.write(self, target or self._operand())
        try:
            self._execute(line)
        except REFUSALS:
            self._replay()  # It may have written at some of the sizes.
            raise
        self.lines.append(line)


def generate(seed):
    """One seed in four gives a program with a dynamic size."""
    draft = Draft(seed)
    rng, length = draft.rng, draft.rng.randint(4, 12)
    kinds, weights = zip(*statements.EXPRESSIONS.items(), strict=True)
    watched = []
    while len(draft.lines) < length:
        with contextlib.suppress(*REFUSALS):
            if rng.random() < 0.2:
                draft.add_write()
                continue
            kind = rng.choices(kinds, weights)[0]
            draft.add_value(kind)
            if kind is statements.view_or_copy:
                watched += NAME.findall(draft.lines[-1])
                draft.add_write(draft.values[-1])
    if rng.random() < 0.3:
        with contextlib.suppress(*REFUSALS):
            draft.add_value(statements.inexact)
    # Whatever nothing reads is an output, and so is one more value, which may have been written.
    read = {name for line in draft.lines for name in NAME.findall(line)[1:]}
    made = [value.name for value in draft.values[len(draft.inputs) :]]
    outputs = [name for name in made if name not in read] + [rng.choice(draft.values).name]
    outputs += watched
    return Program(seed, draft.inputs, tuple(draft.lines), tuple(dict.fromkeys(outputs)))
