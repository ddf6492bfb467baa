"""Grows a program a line at a time, keeping those that eager runs exactly at every size."""

import contextlib
import random
from dataclasses import dataclass

import torch

from . import statements
from .program import NAME, SIZES, SIZES_DOWN_TO_ONE, Kind, Program, namespace

MOST_ELEMENTS = 20_000
# A value beyond this is clamped, so that every sum of products stays exact.
LARGEST = 64
REFUSALS = ArithmeticError, AssertionError, IndexError, RuntimeError, TypeError, ValueError
KINDS = *[Kind.PLAIN] * 4, Kind.NON_FINITE, Kind.OUTLIER, Kind.STATEFUL
# No integer stands for NaN, and Winograd's rounding could tip a later comparison.
UNSUITED = {
    Kind.NON_FINITE: (statements.converted, statements.indexed, statements.control_flow),
    Kind.OUTLIER: (statements.windowed,),
}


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
        self.kind = KINDS[seed // 4 % len(KINDS)]
        self.sizes = SIZES_DOWN_TO_ONE if seed % 8 == 7 else SIZES
        self.inputs, self.lines, self.values = {}, [], []
        self._draw_inputs(seed)

    def _draw_inputs(self, seed):
        rank = self.rng.choice([2, 3, 3, 4, 4])
        shape = [self.rng.choice([1, 2, 3, 4, 5, 8]) for _ in range(rank - 1)]
        shape.append(self.rng.choice([1, 3, 7, 16, 17, 33]))
        if seed % 4 == 3 and self.kind != Kind.STATEFUL:
            shape[self.rng.randrange(rank)] = "n"
        for number in range(self.rng.randint(1, 3)):
            sizes = shape if number == 0 else [self.rng.choice([1, size, size]) for size in shape]
            dtype = self.rng.choice(["", "", "", ", dtype=torch.int64", ", dtype=torch.float64"])
            maker = "odd_values" if self.kind == Kind.NON_FINITE else "values"
            if self.kind == Kind.NON_FINITE and "int" in dtype:
                dtype = ""
            self.inputs[f"v{number}"] = f"{maker}({number}, {', '.join(map(str, sizes))}{dtype})"
        if self.kind == Kind.STATEFUL:
            self.inputs |= dict.fromkeys(["at", "to"], "torch.tensor([0])")
        self._replay()
        self.values = [self._describe(name) for name in self.inputs if NAME.match(name)]

    def _replay(self):
        self.scopes = [namespace(n) for n in self.sizes]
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
        return max((float(x.double().nan_to_num(0, 0, 0).abs().max()) for x in tensors), default=0)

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
        if self.kind != Kind.NON_FINITE and not all(x.isfinite().all() for x in results):
            raise ValueError("no integer stands for it")
        if self._largest(name) > 2048:
            raise ValueError("float16 would round it")
        if self._largest(name) > LARGEST:
            expression = f"({expression}).clamp(0, 9)"
            self._execute(f"{name} = {expression}")
        self.values.append(self._describe(name))
        self.lines.append(f"{name} = {expression}")

    def add_output(self, kind):
        name = f"v{len(self.values)}"
        self.lines.append(f"{name} = {kind(self, self._operand())}")
        self.values.append(Value(name, []))

    def add_write(self, target=None, kind=statements.write):
        line = kind(self, target or self._operand())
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
    unsuited = UNSUITED.get(draft.kind, ())
    kinds = [kind for kind in statements.EXPRESSIONS if kind not in unsuited]
    weights = [statements.EXPRESSIONS[kind] for kind in kinds]
    given, watched = len(draft.values), []
    check_at = rng.randrange(length) if draft.kind == Kind.STATEFUL else None
    while len(draft.lines) < length:
        with contextlib.suppress(*REFUSALS):
            if check_at is not None and len(draft.lines) >= check_at and rng.random() < 0.8:
                draft.add_value(statements.checked_read)
                watched.append(draft.values[-1].name)
                check_at = None
                continue
            if draft.kind == Kind.STATEFUL and rng.random() < 0.4:
                write = rng.choice([statements.write, statements.checked_write])
                draft.add_write(rng.choice(draft.values[:given]), write)
                continue
            if rng.random() < 0.2:
                draft.add_write()
                continue
            kind = rng.choices(kinds, weights)[0]
            draft.add_value(kind)
            if kind is statements.view_or_copy:
                watched += NAME.findall(draft.lines[-1])
                draft.add_write(draft.values[-1])
    if draft.kind == Kind.OUTLIER:
        draft.add_output(statements.with_outlier)
    elif rng.random() < 0.3:
        with contextlib.suppress(*REFUSALS):
            draft.add_value(statements.inexact)
    # Whatever nothing reads is an output, and so is one more value, which may have been written.
    read = {name for line in draft.lines for name in NAME.findall(line)[1:]}
    made = [value.name for value in draft.values[given:]]
    outputs = [name for name in made if name not in read] + [rng.choice(draft.values).name]
    outputs = tuple(dict.fromkeys(outputs + watched + ["v0"] * (draft.kind == Kind.STATEFUL)))
    return Program(seed, draft.inputs, tuple(draft.lines), outputs, draft.kind, draft.sizes)
